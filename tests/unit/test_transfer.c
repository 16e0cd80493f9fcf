/*
 * Every opcode moves the right bytes, and no others.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "transfer"
#define IMMEDIATE 0x01020304
#define MAX_GAP 37

/* A region cut into unaligned SGEs, in falling order, with gaps between. */
typedef struct Scattered {
    Mr *mr;
    uint8_t *expected; /* the whole region */
    uint32_t count;
    PvrdmaSge sges[RDMA_MAX_SGE];
} Scattered;

static Scattered scatter(End *end, uint32_t length, uint32_t count)
{
    Sim *sim = end->node->sim;
    uint32_t size = length + (count + 1) * MAX_GAP, top = size;
    Scattered buffer = {
        .mr =
            mr_new(end->owner, size, g_rand_int(sim->rand) % 4096, ALL_RIGHTS),
        .expected = g_malloc(size),
        .count = count,
    };

    fill_random(sim, buffer.expected, size);
    mr_write(buffer.mr, 0, buffer.expected, size);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t part = i + 1 == count ? length :
                                         g_rand_int(sim->rand) %
                                             (2 * length / (count - i) + 1);

        top -= part + 1 + g_rand_int(sim->rand) % MAX_GAP;
        buffer.sges[i] = mr_sge(buffer.mr, top, part);
        length -= part;
    }
    return buffer;
}

static void expect_copied(Scattered *from, Scattered *to, uint32_t length)
{
    uint8_t *message = g_malloc(length + 1);
    uint8_t *at = message;

    for (PvrdmaSge *sge = from->sges; sge < from->sges + from->count; sge++) {
        memcpy(at, from->expected + (sge->addr - from->mr->iova), sge->length);
        at += sge->length;
    }
    at = message;
    for (PvrdmaSge *sge = to->sges; sge < to->sges + to->count; sge++) {
        memcpy(to->expected + (sge->addr - to->mr->iova), at, sge->length);
        at += sge->length;
    }
    g_free(message);
    expect_bytes(from->mr, 0, from->expected, from->mr->length);
    expect_bytes(to->mr, 0, to->expected, to->mr->length);
}

static void transfer(Pair *p, uint32_t opcode, uint32_t length)
{
    bool send = opcode == PVRDMA_WQE_SEND || opcode == PVRDMA_WQE_SEND_WITH_IMM;
    bool read = opcode == PVRDMA_WQE_RDMA_READ;
    bool immediate = opcode == PVRDMA_WQE_SEND_WITH_IMM ||
                     opcode == PVRDMA_WQE_RDMA_WRITE_WITH_IMM;
    uint32_t most = p->setup.max_sge;
    Scattered local =
        scatter(&p->a, length, 1 + g_rand_int(p->sim->rand) % most);
    Scattered remote = scatter(&p->b, length, send ? most : 1);
    PvrdmaSendWqe wqe = { .wr_id = length,
                          .num_sge = local.count,
                          .opcode = opcode,
                          .send_flags = SIGNALLED,
                          .ex = IMMEDIATE,
                          .wr.rdma = { remote.sges[0].addr, remote.mr->rkey } };
    PvrdmaCqe cqe;

    if (send || immediate) {
        qp_post_recv(p->b.qp, 7, send ? remote.count : 0, remote.sges);
    }
    qp_post_send(p->a.qp, wqe, local.sges);
    cqe = expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpuint(cqe.wr_id, ==, length);
    g_assert_cmpuint(cqe.qp, ==, p->a.qp->handle);
    g_assert_cmpuint(cqe.byte_len, ==, length);
    g_assert_cmpuint(cqe.opcode, ==,
                     send ? PVRDMA_CQE_SEND :
                     read ? PVRDMA_CQE_RDMA_READ :
                            PVRDMA_CQE_RDMA_WRITE);
    if (send || immediate) {
        cqe = expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
        g_assert_cmpuint(cqe.wr_id, ==, 7);
        g_assert_cmpuint(cqe.qp, ==, p->b.qp->handle);
        g_assert_cmpuint(cqe.byte_len, ==, length);
        g_assert_cmpuint(cqe.opcode, ==,
                         send ? PVRDMA_CQE_RECV :
                                PVRDMA_CQE_RECV_RDMA_WITH_IMM);
        g_assert_cmphex(cqe.wc_flags, ==,
                        immediate ? PVRDMA_CQE_FLAG_WITH_IMM : 0);
        g_assert_cmphex(cqe.imm_data, ==, immediate ? IMMEDIATE : 0);
    }
    expect_no_cqe(p->b.recv_cq);
    expect_copied(read ? &remote : &local, read ? &local : &remote, length);
    g_free(local.expected);
    g_free(remote.expected);
}

static void transfer_everything(Setup setup, uint32_t large)
{
    for (uint32_t mtu = 256, largest = mtu; mtu <= largest; mtu *= 2) {
        const uint32_t lengths[] = { 0,
                                     1,
                                     mtu - 1,
                                     mtu,
                                     mtu + 1,
                                     2 * mtu + 1,
                                     SPEC_OR_RXE(large, MIN(large, 70001)) };
        g_autoptr(Pair) p = NULL;

        setup.seed = setup.mtu = mtu;
        setup.psn = RDMA_PSN_MASK - 4; /* wraps within the first few */
        p = pair_new(setup);
        largest = active_mtu(p->a.driver);
        g_assert_true(largest == 4096 || !running(ON_ALL | NEEDS_LAB));
        for (uint32_t opcode = 0; opcode <= PVRDMA_WQE_RDMA_READ; opcode++) {
            for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
                transfer(p, opcode, lengths[i]);
            }
        }
        expect_stat(&p->a, "tx_retransmits", 0);
        g_assert_cmpuint(sim_stat(p->a.node, setup.loopback ?
                                                 "tx_packets" :
                                                 "loopback_packets"),
                         ==, 0);
    }
}

TEST_ON(ON_ALL | NEEDS_IPV4, ipv4)
{
    transfer_everything((Setup){ .gid = GID_IPV4 }, (3 << 20) + 5);
}

TEST_ON(ON_ALL | NEEDS_IPV6, ipv6)
{
    transfer_everything((Setup){ .gid = GID_IPV6 }, 300001);
}

CONFORMANCE(loopback)
{
    transfer_everything((Setup){ .loopback = true }, 300001);
}

TEST_ON(WITH_SRQS, through_srq)
{
    transfer_everything((Setup){ .srq = true }, 20000);
}

TEST(driver_without_qp_handles)
{
    g_autoptr(Pair) p = pair_new((Setup){ .driver_version = 19 });

    transfer(p, PVRDMA_WQE_SEND, 5000);
}

CONFORMANCE(qp_connected_to_itself)
{
    g_autoptr(Pair) p =
        pair_new((Setup){ .loopback = true, .unconnected = true });

    p->a.attr.dest_qp_num = p->a.qp->number;
    end_connect(&p->a, PVRDMA_TYPE_RC, PVRDMA_STATE_RTS);
    p->b = p->a;
    transfer(p, PVRDMA_WQE_SEND, 200000);
    transfer(p, PVRDMA_WQE_RDMA_READ, 200000);
}

static uint64_t atomic(Pair *p, uint32_t opcode, uint64_t first, uint64_t swap)
{
    PvrdmaSendWqe wqe = wqe_to(&p->b, opcode);
    /* Hardware cannot split the result. */
    uint32_t head = running(ON_MODELS | ON_HARDWARE) ? 8 : 3;
    PvrdmaSge halves[] = { mr_sge(p->a.mr, 101, head),
                           mr_sge(p->a.mr, 11, 8 - head) };
    uint64_t original;
    PvrdmaCqe cqe;

    wqe.num_sge = 2;
    wqe.wr.atomic.compare_add = first;
    wqe.wr.atomic.swap = swap;
    qp_post_send(p->a.qp, wqe, halves);
    cqe = expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpuint(cqe.byte_len, ==, 8);
    g_assert_cmpuint(cqe.opcode, ==,
                     opcode == PVRDMA_WQE_ATOMIC_CMP_AND_SWP ?
                         PVRDMA_CQE_COMP_SWAP :
                         PVRDMA_CQE_FETCH_ADD);
    mr_read(p->a.mr, 101, &original, head);
    mr_read(p->a.mr, 11, (uint8_t *)&original + head, 8 - head);
    return original;
}

TEST_ON(WITH_ATOMICS, atomics)
{
    const uint32_t add = PVRDMA_WQE_ATOMIC_FETCH_AND_ADD;
    const uint32_t swap = PVRDMA_WQE_ATOMIC_CMP_AND_SWP;
    const uint64_t big = 0x0102030405060708, last = 41;

    for (int loopback = 0; loopback < 2; loopback++) {
        g_autoptr(Pair) p = pair_new((Setup){ .loopback = loopback });

        g_assert_cmphex(atomic(p, add, big, 99), ==, 0);
        g_assert_cmphex(atomic(p, swap, big + 1, 5), ==, big);
        g_assert_cmphex(atomic(p, swap, big, 42), ==, big);
        g_assert_cmphex(atomic(p, add, UINT64_MAX, 0), ==, 42);
        expect_bytes(p->b.mr, 0, &last, sizeof(last));
    }
}

TEST(end_of_a_gigabyte_region)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Mr *huge = mr_new(p->b.owner, 1 << 30, 0, ALL_RIGHTS);
    PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE);
    uint8_t *data = end_randomise(&p->a);

    wqe.wr.rdma.remote_addr = huge->iova + huge->length - 9000;
    wqe.wr.rdma.rkey = huge->rkey;
    post(&p->a, wqe, 9000);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(huge, huge->length - 9000, data, 9000);
}

CONFORMANCE(unsignalled_work_frees_its_slots)
{
    for (int signal_all = 0; signal_all < 2; signal_all++) {
        g_autoptr(Pair) p =
            pair_new((Setup){ .depth = 1, .signal_all = signal_all });
        PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE);

        wqe.send_flags = 0;
        for (int i = 0; i < 5; i++) {
            post(&p->a, wqe, 10);
            sim_settle(p->sim);
            expect_soon(p->sim, !ring_count(&p->a.qp->sq));
        }
        g_assert_cmpuint(ring_count(&p->a.send_cq->ring), ==,
                         signal_all ? 5 : 0);
    }
}

CONFORMANCE(fence_waits_for_the_read)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    PvrdmaSendWqe write_back = wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE);
    uint8_t *data = end_randomise(&p->b);

    write_back.send_flags |= PVRDMA_WQE_FLAG_FENCE;
    write_back.wr.rdma.remote_addr += 30000;
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), 20000);
    post(&p->a, write_back, 20000);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 30000, data, 20000);
}

static uint32_t deepest_queue(void)
{
    uint32_t known = running(ON_IRDMA) ? 2048 : running(ON_MLX5) ? 4096 : 16384;
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    const PvrdmaCaps *caps = &p->a.driver->shared->caps;

    g_assert_true(caps->max_qp_wr == known || !running(ON_ALL | NEEDS_LAB));
    return MIN(caps->max_qp_wr, caps->max_cqe);
}

CONFORMANCE(one_doorbell_for_a_full_deep_queue)
{
    uint32_t depth = deepest_queue();
    g_autoptr(Pair) p = pair_new((Setup){ .depth = depth, .cq_depth = depth });
    PvrdmaSendWqe wqe = { .opcode = PVRDMA_WQE_SEND, .send_flags = SIGNALLED };

    for (wqe.wr_id = 0; wqe.wr_id < depth; wqe.wr_id++) {
        qp_post_recv(p->b.qp, wqe.wr_id, 0, NULL);
        (wqe.wr_id == depth - 1 ? qp_post_send : qp_queue_send)(p->a.qp, wqe,
                                                                NULL);
    }
    for (uint64_t id = 0; id < depth; id++) {
        g_assert_cmpuint(expect_cqe(p->a.send_cq, 0).wr_id, ==, id);
        g_assert_cmpuint(expect_cqe(p->b.recv_cq, 0).wr_id, ==, id);
    }
}

TEST(small_message_passes_a_bulk_stream)
{
    g_autoptr(Pair) bulk = pair_new((Setup){ .mtu = 256 });
    Pair *small = pair_branch(bulk);

    for (int i = 0; i < 32; i++) {
        post(&bulk->a, wqe_to(&bulk->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
    }
    post(&small->a, wqe_to(&small->b, PVRDMA_WQE_RDMA_WRITE), 1);
    /* It cannot pass what the ring holds already. */
    for (int ahead = 0;
         expect_cqe(bulk->a.send_cq, 0).qp != small->a.qp->handle; ahead++) {
        g_assert_cmpint(ahead, <, running(ON_RINGS) ? 9 : 0);
    }
}

TEST(idle_device_asks_for_nothing)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    transfer(p, PVRDMA_WQE_SEND, 100);
    sim_run_for(p->sim, 2 * TIMEOUT_NS);
    g_assert_false(sim_step(p->sim, RDMA_NEVER - 1));
}
