/*
 * pvrdma-server and its VMs' RAM: mappings, and writes that TCG must see.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "served.h"

#define TEST_GROUP "server_ram"

#define BLOCK_BYTES (2ULL << 20)
#define PLUGGED_BASE (1ULL << 36)

static Pair *kernel_pair(void)
{
    return pair_new((Setup){ .kernel = true, .max_sge = 1 });
}

/* Reads from a's region into that address of b's, and says if it arrived. */
static bool reaches(Pair *p, uint64_t addr, int file, uint64_t offset)
{
    Pair *own = pair_branch(p);
    PvrdmaSge sge = { addr, 64, dma_key(&p->b) };
    const uint8_t *sent = end_randomise(&p->a);
    uint8_t found[64];
    PvrdmaCqe cqe;

    qp_post_send(own->b.qp, wqe_to(&p->a, PVRDMA_WQE_RDMA_READ), &sge);
    expect_soon(p->sim, ring_count(&p->b.send_cq->ring));
    g_assert_true(cq_poll(p->b.send_cq, &cqe));
    g_assert_cmpint(pread(file, found, sizeof(found), (off_t)offset), ==,
                    sizeof(found));
    g_assert_cmpint(!memcmp(found, sent, sizeof(found)), ==, !cqe.status);
    return !cqe.status;
}

static int new_file(uint64_t bytes)
{
    int file = memfd_create("plugged", 0);

    g_assert_no_errno(ftruncate(file, (off_t)bytes));
    return file;
}

static void plug(Pair *p, int file, uint64_t block)
{
    g_assert_cmpuint(client_map(p->b.node, file, block * BLOCK_BYTES,
                                PLUGGED_BASE + block * BLOCK_BYTES,
                                BLOCK_BYTES),
                     ==, 0);
}

static void unplug(Pair *p, uint64_t first, uint64_t blocks)
{
    g_assert_cmpuint(client_unmap(p->b.node, PLUGGED_BASE + first * BLOCK_BYTES,
                                  blocks * BLOCK_BYTES),
                     ==, 0);
}

static bool reaches_block(Pair *p, int file, uint64_t block)
{
    return reaches(p, PLUGGED_BASE + block * BLOCK_BYTES, file,
                   block * BLOCK_BYTES);
}

NETDEV_TEST(thousands_of_blocks)
{
    const uint64_t blocks = 5000;
    g_autoptr(Served) served G_GNUC_UNUSED = served_new("");
    g_autoptr(Pair) p = kernel_pair();
    int file = new_file(blocks * BLOCK_BYTES);

    for (uint64_t block = 0; block < blocks; block++) {
        plug(p, file, block);
    }
    g_assert_true(reaches_block(p, file, blocks - 1));
    unplug(p, 0, blocks);
    g_assert_false(reaches_block(p, file, 0));
    close(file);
}

NETDEV_TEST(any_span_of_blocks_can_go)
{
    g_autoptr(Served) served G_GNUC_UNUSED = served_new("");
    g_autoptr(Pair) p = kernel_pair();
    bool plugged[8] = { false };
    const int blocks = G_N_ELEMENTS(plugged);
    int file = new_file(blocks * BLOCK_BYTES);

    for (int round = 0; round < 16; round++) {
        int first = g_rand_int_range(p->sim->rand, 0, blocks);
        int end = g_rand_int_range(p->sim->rand, first, blocks) + 1;

        for (int block = first; block < end; block++) {
            if (round % 2 == 0 && !plugged[block]) {
                plug(p, file, block);
            }
            plugged[block] = round % 2 == 0;
        }
        if (round % 2) {
            unplug(p, first, end - first);
        }
        for (int block = 0; block < blocks; block++) {
            g_assert_cmpint(reaches_block(p, file, block), ==, plugged[block]);
        }
    }
    close(file);
}

NETDEV_TEST(impossible_mappings_are_refused)
{
    static const uint64_t maps[][3] = {
        { 0, SIM_RAM_BASE - BLOCK_BYTES, 2 * BLOCK_BYTES },
        { 0, SIM_RAM_BASE + BLOCK_BYTES, BLOCK_BYTES },
        { 1, PLUGGED_BASE, BLOCK_BYTES },
        { 0, PLUGGED_BASE + 1, BLOCK_BYTES },
        { 0, PLUGGED_BASE, 0 },
        { 0, -BLOCK_BYTES, 2 * BLOCK_BYTES },
        { -BLOCK_BYTES, PLUGGED_BASE, 2 * BLOCK_BYTES },
        { 1ULL << 60, PLUGGED_BASE, BLOCK_BYTES },
    };
    g_autoptr(Served) served G_GNUC_UNUSED = served_new("");
    g_autoptr(Pair) p = kernel_pair();
    int file = new_file(2 * BLOCK_BYTES);

    for (size_t i = 0; i < G_N_ELEMENTS(maps); i++) {
        g_assert_cmpuint(
            client_map(p->b.node, file, maps[i][0], maps[i][1], maps[i][2]), !=,
            0);
    }
    g_assert_cmpuint(client_unmap(p->b.node, SIM_RAM_BASE, -BLOCK_BYTES), !=,
                     0);
    g_assert_cmpuint(client_unmap(p->b.node, SIM_RAM_BASE, 1), !=, 0);
    expect_usable(p);
    close(file);
}

/* With offset=, the first block would be the file's second. */
NETDEV_TEST(named_file_is_used_once_it_is_mapped_to_its_end)
{
    g_autoptr(Served) served G_GNUC_UNUSED = served_new("");
    g_autoptr(Pair) p = kernel_pair();
    g_autofree char *path = NULL;
    int file = g_file_open_tmp(NULL, &path, NULL);

    g_assert_no_errno(ftruncate(file, 2 * BLOCK_BYTES));
    plug(p, file, 0);
    g_assert_no_errno(unlink(path));
    g_assert_false(reaches_block(p, file, 0));
    plug(p, file, 1);
    g_assert_true(reaches_block(p, file, 0));
    close(file);
}

/* As a storage target answers a read: a WRITE, and then a SEND. */
static void read_from_disk(Pair *p)
{
    Mr mr = fast_mr(&p->b);
    PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE);
    const uint8_t *sent = end_randomise(&p->a);

    qp_post_send(p->b.qp, registration(&mr), NULL);
    post_recv(&p->b, 1, 16);
    wqe.wr.rdma.remote_addr = mr.iova;
    wqe.wr.rdma.rkey = mr.key;
    post(&p->a, wqe, FAST_BYTES);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 16);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(&mr, 0, sent, FAST_BYTES);
}

NETDEV_TEST(kernel_hears_of_data_only_after_qemu_has_written_it)
{
    const int reads = 100;
    g_autoptr(Served) served G_GNUC_UNUSED = served_new("");
    g_autoptr(Pair) p = kernel_pair();
    VfioClient *qemu = p->b.node->client;

    qemu->main_loop_stalls = true;
    for (int i = 0; i < reads; i++) {
        read_from_disk(p);
    }
    expect_no_cqe(p->b.recv_cq);
    qemu->main_loop_stalls = false;
    for (int i = 1; i <= reads; i++) {
        expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
        g_assert_cmpuint(qemu->written_bytes, >=, i * FAST_BYTES);
    }
    g_assert_cmpuint(qemu->written_bytes, ==, reads * FAST_BYTES);
}

NETDEV_TEST(completion_that_waits_outlasts_a_pause_but_not_its_qp)
{
    g_autoptr(Served) served G_GNUC_UNUSED = served_new("");
    g_autoptr(Pair) p = kernel_pair();
    Pair *other = pair_branch(p);
    VfioClient *qemu = p->b.node->client;

    qemu->main_loop_stalls = true;
    read_from_disk(other);
    read_from_disk(p);
    g_assert_true(driver_destroy(p->b.driver, PVRDMA_COMMAND_DESTROY_QP,
                                 other->b.qp->handle));
    client_enable_msix(p->b.node);
    client_set_bus_master(p->b.node, false);
    qemu->main_loop_stalls = false;
    sim_settle(p->sim);
    sim_settle(p->sim);
    g_assert_cmpuint(ring_count(&p->b.recv_cq->ring), ==, 0);
    client_set_bus_master(p->b.node, true);
    g_assert_cmpuint(expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS).qp, ==,
                     p->b.qp->handle);
    expect_no_cqe(p->b.recv_cq);
}

NETDEV_TEST(qemu_that_ends_with_writes_to_do_leaves_nothing)
{
    g_autoptr(Served) served G_GNUC_UNUSED = served_new("");

    for (int stalls = 1; stalls >= 0; stalls--) {
        g_autoptr(Pair) p = kernel_pair();

        p->b.node->client->main_loop_stalls = stalls;
        read_from_disk(p);
        if (!stalls) {
            expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
        }
    }
}

/* Like KVM's irqfd, a pipe's writing end keeps nothing of what it is given. */
NETDEV_TEST(nothing_is_written_twice_under_kvm)
{
    g_autoptr(Served) served G_GNUC_UNUSED = served_new("");
    g_autoptr(Pair) p = kernel_pair();
    VfioClient *qemu = p->b.node->client;
    struct vfio_irq_set set = { sizeof(set),
                                VFIO_IRQ_SET_DATA_EVENTFD |
                                    VFIO_IRQ_SET_ACTION_TRIGGER,
                                VFU_DEV_MSIX_IRQ, PVRDMA_VECTOR_CQ, 1 };
    int irqfd[2];

    g_assert_no_errno(pipe2(irqfd, O_NONBLOCK));
    g_assert_cmpuint(client_ask(qemu->socket, VFIO_USER_DEVICE_SET_IRQS, &set,
                                sizeof(set), &irqfd[1], 1),
                     ==, 0);
    read_from_disk(p);
    expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpuint(qemu->written_bytes, ==, 0);
    close(irqfd[0]);
    close(irqfd[1]);
}
