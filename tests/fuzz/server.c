/*
 * Clients of pvrdma-server's sockets: a QEMU, its netdev, and a monitor.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "fuzz.h"
#include "tests/unit/served.h"

#define RAM_BYTES (1U << 20)

typedef struct Clients {
    FuzzInput *in;
    int device;
    int cable;
    int monitor;
    int files[3]; /* RAM, an eventfd, and RAM again */
} Clients;

typedef union Body {
    struct vfio_user_dma_map map;
    struct vfio_region_info region;
    struct {
        uint32_t argsz, flags;
        uint64_t addr, size;
    } unmap;
    struct {
        uint32_t argsz, flags, index, start, count;
    } irqs;
    struct {
        uint64_t offset;
        uint32_t region, count, value;
    } access;
    uint8_t bytes[80];
} Body;

static void say(int socket, const void *data, size_t len)
{
    send(socket, data, len, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void make_access(FuzzInput *in, Body *body)
{
    static const struct {
        uint32_t region, offset, value;
    } usual[] = {
        { VFU_PCI_DEV_CFG_REGION_IDX, PCI_COMMAND, PCI_COMMAND_MASTER },
        { VFU_PCI_DEV_CFG_REGION_IDX, PCI_COMMAND, 0 },
        { PVRDMA_BAR_REGISTERS, PVRDMA_REGISTER_SHARED_LOW, RDMA_PAGE_BYTES },
        { PVRDMA_BAR_REGISTERS, PVRDMA_REGISTER_SHARED_HIGH, 0 },
        { PVRDMA_BAR_REGISTERS, PVRDMA_REGISTER_CONTROL, 0 },
        { PVRDMA_BAR_REGISTERS, PVRDMA_REGISTER_REQUEST, 0 },
        { PVRDMA_BAR_DOORBELLS, 0, PVRDMA_DOORBELL_QP_SEND },
        { PVRDMA_BAR_MSIX, 0, 0 },
    };
    uint32_t i = fuzz_pick(in, G_N_ELEMENTS(usual));

    body->access.offset = usual[i].offset;
    body->access.region = usual[i].region;
    body->access.count = sizeof(uint32_t);
    body->access.value = usual[i].value;
}

/* Returns its length. */
static size_t make_body(FuzzInput *in, uint16_t command, Body *body)
{
    uint64_t start = fuzz_pick(in, 2) * RAM_BYTES;

    switch (command) {
    case VFIO_USER_DMA_MAP:
        body->map = (struct vfio_user_dma_map){ sizeof(body->map), 3, 0, start,
                                                RAM_BYTES };
        return sizeof(body->map);
    case VFIO_USER_DMA_UNMAP:
        body->unmap.addr = start;
        body->unmap.size = RAM_BYTES;
        return body->unmap.argsz = sizeof(body->unmap);
    case VFIO_USER_DEVICE_SET_IRQS:
        body->irqs.flags = 1U << fuzz_pick(in, 3) | VFIO_IRQ_SET_ACTION_TRIGGER;
        body->irqs.index = fuzz_pick(in, VFU_DEV_NUM_IRQS);
        body->irqs.count = fuzz_pick(in, 2);
        return body->irqs.argsz = sizeof(body->irqs);
    case VFIO_USER_REGION_READ:
    case VFIO_USER_REGION_WRITE:
        make_access(in, body);
        return command == VFIO_USER_REGION_READ ? 16 : 20;
    case VFIO_USER_DEVICE_RESET:
        return 0;
    default:
        body->region.argsz = fuzz_pick(in, 128);
        body->region.index = fuzz_pick(in, 12);
        return sizeof(body->region);
    }
}

static void send_request(Clients *clients)
{
    FuzzInput *in = clients->in;
    struct vfio_user_header header = { .cmd = fuzz_pick(in, VFIO_USER_MAX) };
    Body body = { .bytes = { 0 } };
    size_t len = make_body(in, header.cmd, &body);

    fuzz_damage(in, &body, sizeof(body.region));
    len = fuzz_pick(in, 16) == 1 ? fuzz_pick(in, sizeof(body)) : len;
    header.msg_size = sizeof(header) + len;
    if (fuzz_pick(in, 16) == 1) {
        fuzz_damage(in, &header, sizeof(header));
    }
    client_send(clients->device, header, &body, len,
                clients->files + fuzz_pick(in, 2), fuzz_pick(in, 3));
}

static void send_frame(Clients *clients)
{
    uint8_t bytes[] = {
        0,    0, 0, 64, 0x52, 0x54, 0,           0,    0,        2, 0x52,
        0x54, 0, 0, 0,  1,    0x08, 0x00,        0x45, 0,        0, 50,
        0,    0, 0, 0,  64,   17,   [40] = 0x12, 0xb7, [67] = 0,
    };

    fuzz_damage(clients->in, bytes, sizeof(bytes));
    fuzz_damage(clients->in, bytes, sizeof(bytes));
    say(clients->cable, bytes, sizeof(bytes));
}

static void send_command(Clients *clients)
{
    static const char *const commands[] = {
        "{'execute':'qmp_capabilities'}",
        "{'execute':'query-rdma','arguments':{'qps':false},'id':[1]}",
        "{'execute':'query-switch'}\n",
        "{'execute':'qom-get','arguments':{'path':'c','property':'stats'}}",
        "{'execute':'device_add','arguments':{'id':'c','mac':'52:54:00:00:00:"
        "03',"
        "'doorbells':'polled','dev-caps-max-qp':'1K'}}",
        "{'execute':'device_del','arguments':{'id':'c'}}",
        "{'execute':'human-monitor-command','arguments':{'command-line':'info "
        "rdma'}}",
        "{'execute':'switch-set-link','arguments':{'a':'52:54:00:00:00:01',"
        "'b':'52:54:00:00:00:02','mbit':100.5,'delay-ms':1,'loss':0.001}}",
    };
    g_autofree char *text = g_strdelimit(
        g_strdup(commands[fuzz_pick(clients->in, G_N_ELEMENTS(commands))]), "'",
        '"');
    size_t len = strlen(text);

    fuzz_damage(clients->in, text, len);
    if (!memmem(text, len, "quit", strlen("quit"))) {
        say(clients->monitor, text, len);
    }
}

static void connect_qemu(Clients *clients, bool correctly)
{
    struct {
        uint16_t version[2];
        char json[48];
    } hello = { { 0, 1 }, "{\"capabilities\":{\"max_msg_fds\":16}}" };
    struct vfio_user_header header = { .cmd = VFIO_USER_VERSION,
                                       .msg_size =
                                           sizeof(header) + sizeof(hello) };

    clients->cable = client_connect(sim_vm_names[0], ".net");
    clients->device = client_connect(sim_vm_names[0], ".rdma");
    if (!correctly) {
        fuzz_damage(clients->in, &header, sizeof(header));
        fuzz_damage(clients->in, &hello, sizeof(hello));
    }
    client_send(clients->device, header, &hello, sizeof(hello), NULL, 0);
}

/* Returns once the server has handled all that was sent. */
static void finish(int socket)
{
    char unread[4096];
    ssize_t got;

    shutdown(socket, SHUT_WR);
    while ((got = recv(socket, unread, sizeof(unread), 0)) > 0) {
    }
    g_assert_true(!got || errno == ECONNRESET);
    close(socket);
}

static void disconnect_qemu(Clients *clients)
{
    finish(clients->device);
    finish(clients->cable);
}

static void run_script(FuzzInput *in)
{
    g_autoptr(Served) served = served_new("");
    Clients clients = { .in = in, .monitor = client_connect("qmp", "") };
    Pair *p;

    clients.files[0] = clients.files[2] = memfd_create("ram", 0);
    clients.files[1] = eventfd(0, EFD_NONBLOCK);
    connect_qemu(&clients, true);
    while (in->left) {
        uint32_t step = fuzz_pick(in, 16);

        if (step < 10) {
            send_request(&clients);
        } else if (step < 12) {
            send_frame(&clients);
        } else if (step < 14) {
            send_command(&clients);
        } else if (step == 14) {
            g_assert_no_errno(
                ftruncate(clients.files[0], fuzz_pick(in, 2) * RAM_BYTES));
        } else {
            disconnect_qemu(&clients);
            connect_qemu(&clients, false);
        }
    }
    disconnect_qemu(&clients);
    finish(clients.monitor);
    close(clients.files[0]);
    close(clients.files[1]);

    served_expect_success(served_ask(served, "switch-set-link", "{}"));
    p = served_pair(served);
    expect_usable(p);
    pair_free(p);
}

/* libFuzzer's alarm would cut a wait short. Each wait has its own limit. */
void fuzz_server(FuzzInput *in)
{
    sigset_t alarm_only, before;

    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm_only, &before);
    run_script(in);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
