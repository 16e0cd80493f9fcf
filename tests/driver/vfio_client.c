/*
 * The world in which the devices are pvrdma-server's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "vfio_client.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/un.h>

#define NAP_US 200
#define SETTLE_US 20000
#define ANSWER_MS 20000
#define MAX_FILES 4

const char *const sim_vm_names[2] = { "the-first-node", "the-second-node" };

int client_connect(const char *name, const char *suffix)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    g_snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s%s",
               sim_properties.server, name, suffix);
    g_assert_no_errno(
        connect(fd, (struct sockaddr *)&address, sizeof(address)));
    g_assert_no_errno(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO,
                                 &(struct timeval){ ANSWER_MS / 1000, 0 },
                                 sizeof(struct timeval)));
    return fd;
}

bool client_send(int socket, struct vfio_user_header header, const void *body,
                 size_t len, const int *files, size_t file_count)
{
    union {
        struct cmsghdr header;
        uint8_t bytes[CMSG_SPACE(MAX_FILES * sizeof(int))];
    } control = { .bytes = { 0 } };
    struct msghdr message = {
        .msg_iov = (struct iovec[]){ { &header, sizeof(header) },
                                     { (void *)body, len } },
        .msg_iovlen = 2,
    };

    if (file_count) {
        g_assert(file_count <= MAX_FILES);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(file_count * sizeof(int));
        control.header.cmsg_len = CMSG_LEN(file_count * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), files, file_count * sizeof(int));
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

/* Sets *file if one comes with the answer. */
static uint32_t take_answer(int socket, void *body, size_t len, int *file)
{
    struct vfio_user_header header;
    union {
        struct cmsghdr header;
        uint8_t bytes[CMSG_SPACE(sizeof(int))];
    } control = { .bytes = { 0 } };
    struct msghdr message = { .msg_iov =
                                  &(struct iovec){ &header, sizeof(header) },
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof(control) };
    uint8_t answer[1024];
    size_t left;

    g_assert_cmpint(recvmsg(socket, &message, MSG_WAITALL), ==, sizeof(header));
    if (file && control.header.cmsg_type == SCM_RIGHTS) {
        memcpy(file, CMSG_DATA(&control.header), sizeof(*file));
    }
    left = header.msg_size - sizeof(header);
    g_assert_cmpuint(left, <=, sizeof(answer));
    if (left) {
        g_assert_cmpint(recv(socket, answer, left, MSG_WAITALL), ==, left);
        memcpy(body, answer, MIN(len, left));
    }
    return header.error_no;
}

static void send_request(int socket, uint16_t command, const void *body,
                         size_t len, const int *files, size_t file_count)
{
    struct vfio_user_header header = { .cmd = command,
                                       .msg_size = sizeof(header) + len };

    g_assert_true(client_send(socket, header, body, len, files, file_count));
}

uint32_t client_ask(int socket, uint16_t command, void *body, size_t len,
                    const int *files, size_t file_count)
{
    send_request(socket, command, body, len, files, file_count);
    return take_answer(socket, body, len, NULL);
}

/* Queues the server's requests, up to its next answer. */
static void take_requests(VfioClient *client, int flags)
{
    struct vfio_user_header header;

    while (recv(client->socket, &header, sizeof(header), MSG_PEEK | flags) ==
               sizeof(header) &&
           !(header.flags & VFIO_USER_F_TYPE_MASK)) {
        void *request = g_malloc(header.msg_size);

        g_assert_cmpuint(header.cmd, ==, VFIO_USER_DMA_WRITE);
        g_assert_cmpint(
            recv(client->socket, request, header.msg_size, MSG_WAITALL), ==,
            header.msg_size);
        g_queue_push_tail(&client->writes,
                          g_bytes_new_take(request, header.msg_size));
    }
}

static void run_main_loop(SimNode *node)
{
    VfioClient *client = node->client;

    take_requests(client, MSG_DONTWAIT);
    while (!client->main_loop_stalls && client->writes.length) {
        g_autoptr(GBytes) request = g_queue_pop_head(&client->writes);
        const struct vfio_user_header *header = g_bytes_get_data(request, NULL);
        const struct vfio_user_dma_region_access *access = (void *)(header + 1);
        struct vfio_user_header answer = *header;

        answer.msg_size = sizeof(answer) + sizeof(*access);
        answer.flags = VFIO_USER_F_TYPE_REPLY;
        g_assert_cmpuint(header->msg_size, ==, answer.msg_size + access->count);
        memcpy(sim_ram(node, access->addr), access->data, access->count);
        client->written_bytes += access->count;
        if (!(header->flags & VFIO_USER_F_NO_REPLY)) {
            client_send(client->socket, answer, access, sizeof(*access), NULL,
                        0);
        }
    }
}

static uint32_t ask(SimNode *node, uint16_t command, void *body, size_t len,
                    const int *files, size_t file_count)
{
    send_request(node->client->socket, command, body, len, files, file_count);
    take_requests(node->client, 0);
    return take_answer(node->client->socket, body, len, NULL);
}

void client_negotiate(int socket)
{
    uint16_t version[] = { LIB_VFIO_USER_MAJOR, 0 };

    g_assert_cmpuint(client_ask(socket, VFIO_USER_VERSION, version,
                                sizeof(version), NULL, 0),
                     ==, 0);
}

static uint32_t access_region(SimNode *node, bool write, uint32_t region,
                              uint64_t offset, uint32_t value)
{
    struct __attribute__((packed)) {
        uint64_t offset;
        uint32_t region, count, value;
    } access = { offset, region, sizeof(value), value };

    send_request(node->client->socket,
                 write ? VFIO_USER_REGION_WRITE : VFIO_USER_REGION_READ,
                 &access, sizeof(access) - (write ? 0 : sizeof(value)), NULL,
                 0);
    take_requests(node->client, 0);
    g_assert_cmpuint(
        take_answer(node->client->socket, &access, sizeof(access), NULL), ==,
        0);
    return access.value;
}

uint32_t client_map(SimNode *node, int file, uint64_t offset, uint64_t addr,
                    uint64_t bytes)
{
    struct vfio_user_dma_map map = { sizeof(map),
                                     VFIO_USER_F_DMA_REGION_READ |
                                         VFIO_USER_F_DMA_REGION_WRITE,
                                     offset, addr, bytes };

    return ask(node, VFIO_USER_DMA_MAP, &map, sizeof(map), &file, 1);
}

uint32_t client_unmap(SimNode *node, uint64_t addr, uint64_t bytes)
{
    struct vfio_user_dma_unmap unmap = { sizeof(unmap), 0, addr, bytes };

    return ask(node, VFIO_USER_DMA_UNMAP, &unmap, sizeof(unmap), NULL, 0);
}

void client_map_ram(SimNode *node)
{
    g_assert_cmpuint(
        client_map(node, node->ram_fd, 0, SIM_RAM_BASE, SIM_RAM_BYTES), ==, 0);
}

void client_unmap_ram(SimNode *node)
{
    g_assert_cmpuint(client_unmap(node, SIM_RAM_BASE, SIM_RAM_BYTES), ==, 0);
}

void client_enable_msix(SimNode *node)
{
    uint8_t capability = access_region(node, false, VFU_PCI_DEV_CFG_REGION_IDX,
                                       PCI_CAPABILITY_LIST, 0);

    access_region(node, true, VFU_PCI_DEV_CFG_REGION_IDX,
                  capability + PCI_MSIX_FLAGS, PCI_MSIX_FLAGS_ENABLE);
}

void client_set_bus_master(SimNode *node, bool enabled)
{
    access_region(node, true, VFU_PCI_DEV_CFG_REGION_IDX, PCI_COMMAND,
                  PCI_COMMAND_MEMORY | (enabled ? PCI_COMMAND_MASTER : 0));
}

static void map_doorbells(SimNode *node)
{
    struct vfio_region_info info = { .argsz = 256,
                                     .index = PVRDMA_BAR_DOORBELLS };
    int file = -1;

    send_request(node->client->socket, VFIO_USER_DEVICE_GET_REGION_INFO, &info,
                 sizeof(info), NULL, 0);
    g_assert_cmpuint(
        take_answer(node->client->socket, &info, sizeof(info), &file), ==, 0);
    if (file >= 0) {
        node->doorbell_pages =
            mmap(NULL, info.size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        g_assert_true(node->doorbell_pages != MAP_FAILED);
        g_assert_cmpint(ftruncate(file, 0), ==, -1);
        close(file);
    }
}

static void take_vectors(SimNode *node)
{
    for (int i = 0; i < PVRDMA_VECTOR_COUNT; i++) {
        eventfd_t count = 0;

        eventfd_read(node->client->vectors[i], &count);
        node->vectors[i] += count;
    }
}

static void ring(SimNode *node, uint64_t offset, uint32_t value)
{
    access_region(node, true, PVRDMA_BAR_DOORBELLS, offset, value);
}

void client_start(SimNode *node)
{
    const char *name = sim_vm_names[node - node->sim->nodes];
    VfioClient *client = node->client = g_new0(VfioClient, 1);

    client->cable = client_connect(name, ".net");
    client->socket = client_connect(name, ".rdma");
    client_negotiate(client->socket);
    for (uint32_t i = 0; i < PVRDMA_VECTOR_COUNT; i++) {
        struct vfio_irq_set set = { sizeof(set),
                                    VFIO_IRQ_SET_DATA_EVENTFD |
                                        VFIO_IRQ_SET_ACTION_TRIGGER,
                                    VFU_DEV_MSIX_IRQ, i, 1 };

        client->vectors[i] = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
        g_assert_cmpuint(ask(node, VFIO_USER_DEVICE_SET_IRQS, &set, sizeof(set),
                             &client->vectors[i], 1),
                         ==, 0);
    }
    client_map_ram(node);
    map_doorbells(node);
    client_set_bus_master(node, true);
    node->doorbell = ring;
    memset(node->vectors, 0, sizeof(node->vectors));
}

void client_stop(SimNode *node)
{
    VfioClient *client = g_steal_pointer(&node->client);

    if (!client) {
        return;
    }
    close(client->socket);
    close(client->cable);
    for (int i = 0; i < PVRDMA_VECTOR_COUNT; i++) {
        close(client->vectors[i]);
    }
    if (node->doorbell_pages) {
        munmap(g_steal_pointer(&node->doorbell_pages),
               PVRDMA_DOORBELL_BAR_BYTES);
    }
    g_queue_clear_full(&client->writes, (GDestroyNotify)g_bytes_unref);
    g_free(client);
}

static uint32_t access_register(SimNode *node, bool write, uint64_t offset,
                                uint32_t value)
{
    return access_region(node, write, PVRDMA_BAR_REGISTERS, offset, value);
}

static void wait_for_response(SimNode *node)
{
    struct pollfd response = { node->client->vectors[PVRDMA_VECTOR_RESPONSE],
                               POLLIN, 0 };

    g_assert_cmpint(poll(&response, 1, ANSWER_MS), ==, 1);
    take_vectors(node);
}

static bool step(Sim *sim, int64_t deadline)
{
    g_usleep(NAP_US);
    sim->now = (g_get_monotonic_time() - sim->start_us) * 1000;
    for (size_t i = 0; i < G_N_ELEMENTS(sim->nodes); i++) {
        if (sim->nodes[i].client) {
            run_main_loop(&sim->nodes[i]);
            take_vectors(&sim->nodes[i]);
        }
    }
    return sim->now < deadline;
}

static void settle(Sim *sim)
{
    g_usleep(SETTLE_US);
    step(sim, RDMA_NEVER);
}

static const SimRemote remote = { client_start, client_stop, access_register,
                                  wait_for_response };

const SimWorld sim_served_world = { .step = step,
                                    .settle = settle,
                                    .remote = &remote };
