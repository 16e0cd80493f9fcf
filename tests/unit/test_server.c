/*
 * pvrdma-server's devices, under a model of QEMU.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "served.h"

#define TEST_GROUP "server"

static void expect_moved(Pair *p, uint32_t opcode)
{
    bool read = opcode == PVRDMA_WQE_RDMA_READ;
    const uint8_t *data = end_randomise(read ? &p->b : &p->a);

    if (opcode == PVRDMA_WQE_SEND) {
        post_recv(&p->b, 1, END_BYTES);
    }
    post(&p->a, wqe_to(&p->b, opcode), END_BYTES);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    if (opcode == PVRDMA_WQE_SEND) {
        expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    }
    expect_bytes(read ? p->a.mr : p->b.mr, 0, data, END_BYTES);
}

/* The peers map each other's RAM just after they have met. */
static void await_one_copy(Served *served, Pair *p)
{
    for (int node = 0; node < 2; node++) {
        uint64_t before = served_stat(served, node, "fabric_lent_bytes");

        expect_soon(p->sim,
                    (expect_moved(p, node ? PVRDMA_WQE_RDMA_READ :
                                            PVRDMA_WQE_RDMA_WRITE),
                     served_stat(served, node, "fabric_lent_bytes") > before));
    }
}

NETDEV_TEST(copies_once_and_checks_keys)
{
    static const char *const modes[] = { "", ", 'doorbells': 'polled'" };

    for (size_t i = 0; i < G_N_ELEMENTS(modes); i++) {
        g_autoptr(Served) served = served_new(modes[i]);
        g_autoptr(Pair) p = served_pair(served);
        PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE);
        const uint8_t *data;
        uint64_t before;

        g_assert_cmpint(p->a.node->doorbell_pages != NULL, ==, i);
        await_one_copy(served, p);
        before = served_stat(served, 0, "fabric_lent_bytes");
        expect_moved(p, PVRDMA_WQE_SEND);
        g_assert_cmpuint(served_stat(served, 0, "fabric_lent_bytes") - before,
                         ==, END_BYTES);
        g_assert_cmpuint(served_stat(served, 0, "tx_packets"), ==, 0);
        data = end_randomise(&p->b);
        wqe.wr.rdma.rkey ^= 1;
        post(&p->a, wqe, END_BYTES);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_REM_ACCESS_ERR);
        expect_bytes(p->b.mr, 0, data, END_BYTES);
    }
}

static unsigned count_mappings_of(int file)
{
    g_autofree char *maps = NULL, *inode = NULL;
    unsigned count = 0;
    struct stat status;

    g_assert_no_errno(fstat(file, &status));
    inode = g_strdup_printf(" %ju ", (uintmax_t)status.st_ino);
    g_assert_true(g_file_get_contents("/proc/self/maps", &maps, NULL, NULL));
    for (const char *at = maps; (at = strstr(at, inode)); at++) {
        count += g_str_has_prefix(
            at + strspn(at + strlen(inode), " ") + strlen(inode), "/memfd:ram");
    }
    return count;
}

/*
 * What is written after the unmapping would show at the peer if it were read.
 */
NETDEV_TEST(unmapped_ram_is_left_alone)
{
    g_autofree uint8_t *poison = memset(g_malloc(END_BYTES), 0xdd, END_BYTES);
    g_autoptr(Served) served = served_new("");

    for (int round = 0; round < 5; round++) {
        g_autoptr(Pair) p = served_pair(served);
        PvrdmaSge sge = mr_sge(p->a.mr, 0, END_BYTES);
        const uint8_t *data;

        await_one_copy(served, p);
        data = end_randomise(&p->a);
        mr_write(p->b.mr, 0, data, END_BYTES);
        for (int i = 0; i < END_DEPTH; i++) {
            qp_queue_send(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), &sge);
        }
        qp_ring_send(p->a.qp);
        client_unmap_ram(p->a.node);
        mr_write(p->a.mr, 0, poison, END_BYTES);
        post(&p->b, wqe_to(&p->a, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
        expect_soon(p->sim, count_mappings_of(p->a.node->ram_fd) == 1);
        sim_settle(p->sim);
        expect_bytes(p->a.mr, 0, poison, END_BYTES);
        expect_bytes(p->b.mr, 0, data, END_BYTES);
    }
}

static void hasten_failure(Pair *p)
{
    p->a.attr.timeout = p->b.attr.timeout = 12;
    p->a.attr.retry_cnt = p->b.attr.retry_cnt = 1;
    g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_RESET));
    g_assert_true(qp_move(p->b.qp, PVRDMA_STATE_RESET));
    pair_connect(p);
}

NETDEV_TEST(ram_that_shrinks_fails_only_its_own_vm)
{
    static const uint32_t opcodes[] = { PVRDMA_WQE_RDMA_READ,
                                        PVRDMA_WQE_RDMA_WRITE };
    g_autoptr(Served) served = served_new("");

    sim_properties.ram_can_shrink = true;
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(opcodes); i++) {
        g_autoptr(Pair) p = served_pair(served);
        const uint8_t *data = end_randomise(&p->a);

        /* The same on the switch. */
        if (i >= G_N_ELEMENTS(opcodes)) {
            served_expect_success(
                served_ask(served, "switch-set-link", "{'delay-ms': 0.01}"));
        }
        /* The region's pages lie past the rings', so the rings stay mapped. */
        p->b.node->page_run = 1;
        p->b.mr = mr_new(p->b.owner, END_BYTES, 0, ALL_RIGHTS);
        hasten_failure(p);
        g_assert_no_errno(ftruncate(
            p->b.node->ram_fd, (off_t)SIM_SCATTERED_PAGES * RDMA_PAGE_BYTES));
        post(&p->a, wqe_to(&p->b, opcodes[i % 2]), 1000);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_RETRY_EXC_ERR);
        expect_bytes(p->a.mr, 0, data, END_BYTES);
        g_assert_cmpint(recv(p->b.node->client->socket, &(char){ 0 }, 1, 0), ==,
                        0);
        expect_soon(p->sim, served_has_logged("has shrunk"));
        served_expect_success(served_ask(served, "switch-set-link", "{}"));
    }
}

static void stop_reading(int socket)
{
    struct vfio_user_region_access access = { 0, PVRDMA_BAR_REGISTERS, 4 };
    struct vfio_user_header header = { .cmd = VFIO_USER_REGION_READ,
                                       .msg_size =
                                           sizeof(header) + sizeof(access) };

    while (client_send(socket, header, &access, sizeof(access), NULL, 0) ||
           poll(&(struct pollfd){ socket, POLLOUT, 0 }, 1, 100)) {
    }
}

static void add_third(Served *served)
{
    served_expect_success(served_ask(
        served, "device_add", "{'id': 'c', 'mac': '52:54:00:00:00:03'}"));
}

static void remove_third(Served *served)
{
    served_expect_success(served_ask(served, "device_del", "{'id': 'c'}"));
    served_await_event(served, "DEVICE_DELETED");
}

NETDEV_TEST(qemu_that_stops_reading_holds_back_only_itself)
{
    g_autoptr(Served) served = served_new("");
    g_autoptr(Pair) p = served_pair(served);

    for (int negotiates = 0; negotiates < 2; negotiates++) {
        int socket;

        add_third(served);
        socket = client_connect("c", ".rdma");
        if (negotiates) {
            client_negotiate(socket);
            stop_reading(socket);
        }
        expect_moved(p, PVRDMA_WQE_RDMA_WRITE);
        g_assert_cmpstr(
            served_text(served_ask(served, "query-rdma", "{}"), "/return/0/id"),
            ==, "c");
        remove_third(served);
        close(socket);
    }
    expect_moved(p, PVRDMA_WQE_RDMA_READ);
}

/* A write to an eventfd that is full and blocks would wait for ever. */
NETDEV_TEST(interrupt_that_blocks_holds_back_only_its_vm)
{
    g_autoptr(Served) served = served_new("");
    g_autoptr(Pair) p = served_pair(served);
    struct vfio_irq_set set = { sizeof(set),
                                VFIO_IRQ_SET_DATA_EVENTFD |
                                    VFIO_IRQ_SET_ACTION_TRIGGER,
                                VFU_DEV_MSIX_IRQ, PVRDMA_VECTOR_CQ, 1 };
    int full = eventfd(0, 0);

    g_assert_no_errno(eventfd_write(full, UINT64_MAX - 1));
    g_assert_cmpuint(client_ask(p->b.node->client->socket,
                                VFIO_USER_DEVICE_SET_IRQS, &set, sizeof(set),
                                &full, 1),
                     ==, 0);
    post_recv(&p->b, 1, 100);
    cq_arm(p->b.recv_cq, PVRDMA_DOORBELL_CQ_ARM);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 100);
    expect_soon(p->sim, served_stat(served, 1, "completions") == 1);
    client_unmap_ram(p->a.node);
    served_expect_success(
        served_ask(served, "device_del", "{'id': '%s'}", sim_vm_names[1]));
    served_await_event(served, "DEVICE_DELETED");
    close(full);
}

NETDEV_TEST(vms_come_and_go_and_leave_nothing)
{
    g_autoptr(Served) served = served_new("");
    unsigned descriptors = count_descriptors();

    for (int round = 0; round < 10; round++) {
        Pair *p = served_pair(served);

        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), END_BYTES);
        add_third(served);
        client_stop(&p->sim->nodes[round % 2]);
        remove_third(served);
        pair_free(p);
    }
    for (int i = 0; count_descriptors() != descriptors; i++) {
        g_assert_cmpint(i, <, 10000);
        g_usleep(1000);
    }
    g_assert_false(served_has_logged("refused"));
}

NETDEV_TEST(second_qemu_is_refused)
{
    g_autoptr(Served) served = served_new("");
    g_autoptr(Pair) p = served_pair(served);
    const char *const suffixes[] = { ".rdma", ".net" };

    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        int socket = client_connect(sim_vm_names[0], suffixes[i]);

        g_assert_cmpint(recv(socket, &(char){ 0 }, 1, 0), ==, 0);
        close(socket);
    }
    g_assert_true(served_has_logged("cannot migrate"));
    expect_moved(p, PVRDMA_WQE_RDMA_WRITE);
}

NETDEV_TEST(requests_that_it_does_not_need_are_refused)
{
    g_autoptr(Served) served = served_new("");
    g_autoptr(Pair) p = served_pair(served);

    for (int command = 0; command < 2 * VFIO_USER_MAX; command++) {
        uint8_t body[3] = { 0 };

        if (command != VFIO_USER_DEVICE_RESET) {
            g_assert_cmpuint(client_ask(p->a.node->client->socket, command,
                                        body, sizeof(body), NULL, 0),
                             ==, ENOTSUP);
        }
    }
    expect_moved(p, PVRDMA_WQE_RDMA_WRITE);
}

NETDEV_TEST(monitor_names_each_mistake)
{
    static const char *const cases[][3] = {
        { "device_add", "{'id': 'c'}", "give it mac=" },
        { "device_add", "{'id': '../c', 'mac': '52:54:00:00:00:03'}",
          "needs a name" },
        { "device_add", "{'id': 'c', 'mac': '53:54:00:00:00:03'}",
          "not a unicast" },
        { "device_add", "{'id': 'c', 'mac': '52:54:00:00:00:02'}",
          "its own mac=" },
        { "device_add", "{'id': 'the-first-node', 'mac': '52:54:00:00:00:03'}",
          "already" },
        { "device_add", "{'id': 'c', 'mca': 1}",
          "mca= is unknown: use driver, id, mac" },
        { "device_add", "{'id': 'c', 'mac': '52:54:00:00:00:03', 'mtu': -1}",
          "576 to 9000" },
        { "device_add",
          "{'id': 'c', 'mac': '52:54:00:00:00:03', 'doorbells': 1}",
          "trapped or polled" },
        { "device_add",
          "{'id': 'c', 'mac': '52:54:00:00:00:03', 'max-host-memory': '1K'}",
          "max-host-memory=1024 is out of range" },
        { "device_del", "{'id': 'c'}", "no VM called 'c'" },
        { "switch-set-link", "{'loss': 2}", "0 to 1" },
        { "switch-set-link", "{'mbit': 1}", "both ends" },
        { "query-rdma", "[]", "a request is" },
        { "query-rdma", "{,", "a request is" },
        { "qmp_capabilities", "{}", "only once" },
        { "stop", "{}", "has not been found" },
    };
    g_autoptr(Served) served = served_new("");

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const char *text = served_text(
            served_ask(served, cases[i][0], "%s", cases[i][1]), "/error/desc");

        g_test_message("%s", text ?: "no error");
        g_assert_nonnull(strstr(text ?: "", cases[i][2]));
    }
    g_assert_null(
        served_text(served_ask(served, "query-rdma", "{}"), "/return/2"));
}
