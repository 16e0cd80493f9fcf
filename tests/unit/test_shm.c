/*
 * The same-host link's two rings, its fast path, and zero copy.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"
#include "hw/rdma/fabric/fabric_peer.h"
#include "hw/rdma/soft/rc/rc_qp.h"

#define TEST_GROUP "shm"

static void send_and_check(Pair *p, uint32_t length)
{
    const uint8_t *sent = end_randomise(&p->a);

    post_recv(&p->b, 1, END_BYTES);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), length);
    g_assert_cmpuint(expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS).byte_len,
                     ==, length);
    expect_bytes(p->b.mr, 0, sent, length);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
}

/* The linker sends the fast path's calls through these two. */
static int fast_sends, fast_receives;

void real_start(SoftQp *sqp, RdmaSendWr *wr,
                RocePacket *pkt) __asm__("__real_rdma_soft_start_fast");
void count_start(SoftQp *sqp, RdmaSendWr *wr,
                 RocePacket *pkt) __asm__("__wrap_rdma_soft_start_fast");
bool real_receive(SoftQp *sqp, const RocePacket *pkt) __asm__(
    "__real_rdma_soft_receive_fast");
bool count_receive(SoftQp *sqp, const RocePacket *pkt) __asm__(
    "__wrap_rdma_soft_receive_fast");

void count_start(SoftQp *sqp, RdmaSendWr *wr, RocePacket *pkt)
{
    g_atomic_int_inc(&fast_sends);
    real_start(sqp, wr, pkt);
}

bool count_receive(SoftQp *sqp, const RocePacket *pkt)
{
    bool taken = real_receive(sqp, pkt);

    g_atomic_int_add(&fast_receives, taken);
    return taken;
}

SHM_TEST(short_messages_take_the_fast_path_at_both_ends)
{
    static const uint32_t lengths[] = { 1, 64, 65, 1024, 1025 };
    g_autoptr(Pair) p = pair_new((Setup){ .mtu = 4096 });

    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
        fast_sends = fast_receives = 0;
        send_and_check(p, lengths[i]);
        g_assert_cmpint(fast_sends, ==, lengths[i] <= SOFT_SHORT_BYTES);
        g_assert_cmpint(fast_receives, ==, fast_sends);
    }
}

static void stop_serving(Pair *p)
{
    sim_settle(p->sim);
    p->b.node->deaf = true;
}

SHM_TEST(short_message_overtakes_another_qps_long_ones)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Pair *other = pair_branch(p);
    const uint8_t *sent = end_randomise(&p->a);
    PvrdmaCqe cqe;

    stop_serving(p);
    for (int i = 0; i < 4; i++) {
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
    }
    post_recv(&other->b, 7, 64);
    post(&other->a, wqe_to(&other->b, PVRDMA_WQE_SEND), 64);
    g_assert_true(cq_poll(p->b.recv_cq, &cqe));
    g_assert_cmpuint(cqe.wr_id, ==, 7);
    expect_stat(&p->b, "fabric_rx_bytes", 64);

    p->b.node->deaf = false;
    for (int i = 0; i < 5; i++) {
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    }
    expect_bytes(p->b.mr, 0, sent, END_BYTES);
}

SHM_TEST(one_qps_messages_keep_their_order)
{
    static const uint32_t sizes[] = { 1, 64, 65, 1024, 1025, 9000, 16000 };
    g_autoptr(Pair) p = pair_new((Setup){ .seed = 1, .max_sge = 1 });
    Mr *to = mr_new(p->b.owner, 64ULL * END_BYTES, 0, ALL_RIGHTS);
    const uint8_t *sent = end_randomise(&p->a);

    for (int round = 0; round < 20; round++) {
        uint32_t lengths[64];

        for (uint32_t i = 0; i < 64; i++) {
            PvrdmaSge from, into = mr_sge(to, (uint64_t)i * END_BYTES, 16000);

            lengths[i] = sizes[g_rand_int(p->sim->rand) % G_N_ELEMENTS(sizes)];
            from = mr_sge(p->a.mr, i * 100 + round, lengths[i]);
            qp_post_recv(p->b.qp, i, 1, &into);
            qp_post_send(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_SEND), &from);
            if (g_rand_int(p->sim->rand) % 4 == 0) {
                sim_step(p->sim, p->sim->now);
            }
        }
        for (uint32_t i = 0; i < 64; i++) {
            PvrdmaCqe cqe = expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);

            g_assert_cmpuint(cqe.byte_len, ==, lengths[i]);
            expect_bytes(to, (uint64_t)i * END_BYTES, sent + i * 100 + round,
                         lengths[i]);
            expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        }
    }
    expect_stat(&p->b, "rx_drop_out_of_sequence", 0);
    expect_stat(&p->a, "tx_retransmits", 0);
}

/* Each is refused by the fast path, and then by the slow path. */
SHM_TEST(short_messages_get_every_check)
{
    enum {
        BAD_LKEY,
        PAST_LOCAL_END,
        BAD_RKEY,
        PAST_REMOTE_END,
        READ_ONLY_TARGET,
        NO_QP_ACCESS,
        SHORT_RECEIVE,
        READ_ONLY_RECEIVE,
        OTHER_PDS_KEY,
        CASES
    };
    static const uint32_t statuses[] = {
        PVRDMA_STATUS_LOC_PROT_ERR,    PVRDMA_STATUS_LOC_PROT_ERR,
        PVRDMA_STATUS_REM_ACCESS_ERR,  PVRDMA_STATUS_REM_ACCESS_ERR,
        PVRDMA_STATUS_REM_ACCESS_ERR,  PVRDMA_STATUS_REM_INV_REQ_ERR,
        PVRDMA_STATUS_REM_INV_REQ_ERR, PVRDMA_STATUS_REM_OP_ERR,
        PVRDMA_STATUS_REM_ACCESS_ERR,
    };
    static const uint8_t untouched[64];

    for (int fault = 0; fault < CASES; fault++) {
        g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });
        bool send = fault == SHORT_RECEIVE || fault == READ_ONLY_RECEIVE;
        Mr *target = mr_new(
            fault == OTHER_PDS_KEY ? owner_process(p->b.driver) : p->b.owner,
            64, 0,
            fault == READ_ONLY_TARGET || fault == READ_ONLY_RECEIVE ?
                0 :
                ALL_RIGHTS);
        PvrdmaSge from = mr_sge(p->a.mr, 0, 64);
        PvrdmaSge into = mr_sge(target, 0, fault == SHORT_RECEIVE ? 63 : 64);
        PvrdmaSendWqe wqe =
            wqe_to(&p->b, send ? PVRDMA_WQE_SEND : PVRDMA_WQE_RDMA_WRITE);

        p->b.attr.qp_access_flags = fault == NO_QP_ACCESS ? 0 : ALL_RIGHTS;
        pair_connect(p);
        end_randomise(&p->a);
        from.lkey ^= fault == BAD_LKEY;
        from.addr += fault == PAST_LOCAL_END ? END_BYTES - 63 : 0;
        wqe.wr.rdma.rkey = target->rkey ^ (fault == BAD_RKEY);
        wqe.wr.rdma.remote_addr = target->iova + (fault == PAST_REMOTE_END);
        qp_post_recv(p->b.qp, 1, 1, &into);
        qp_post_send(p->a.qp, wqe, &from);
        expect_cqe(p->a.send_cq, statuses[fault]);
        expect_bytes(target, 0, untouched, sizeof(untouched));
    }
}

SHM_TEST(long_messages_and_replies_go_by_zero_copy)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    const uint8_t *read;

    send_and_check(p, FABRIC_ZERO_COPY_MIN_BYTES - 1);
    expect_stat(&p->a, "fabric_lent_bytes", 0);
    send_and_check(p, END_BYTES);
    expect_stat(&p->a, "fabric_lent_bytes", END_BYTES);

    read = end_randomise(&p->b);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), END_BYTES);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->a.mr, 0, read, END_BYTES);
    expect_stat(&p->b, "fabric_lent_bytes", END_BYTES);
}

/* The guest reuses its buffer as soon as it may. No SEND may complete so. */
SHM_TEST(descriptor_is_revoked_before_the_buffer_is_the_guests_again)
{
    for (int how = 0; how < 4; how++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        Pair *other = pair_branch(p);
        Mr *from = mr_new(p->a.owner, END_BYTES, 0, ALL_RIGHTS);
        PvrdmaSge sge = mr_sge(from, 0, END_BYTES);
        const uint8_t *sent = end_randomise(&p->a);

        post_recv(&p->b, 1, END_BYTES);
        stop_serving(p);
        qp_post_send(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_SEND), &sge);
        post(&other->a, wqe_to(&other->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
        expect_stat(&p->a, "fabric_lent_bytes", 2ULL * END_BYTES);
        g_assert_true(
            how == 0 ? qp_move(p->a.qp, PVRDMA_STATE_ERR) :
            how == 1 ? qp_move(p->a.qp, PVRDMA_STATE_RESET) :
            how == 2 ? driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_QP,
                                      p->a.qp->handle) :
                       driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_MR,
                                      from->handle));
        p->b.node->deaf = false;
        expect_no_cqe(p->b.recv_cq);
        expect_stat(&p->b, "rx_drop_revoked", 1);
        expect_bytes(p->b.mr, 0, sent, END_BYTES);
    }
}

static void expect_revoked(void *host, unsigned vector)
{
    const FabricMemory *ring =
        ((SimNode *)host)->shm->writers[FABRIC_BULK].memory;

    g_assert_true(ring->slots[1].header.revoked);
    ((SimNode *)host)->vectors[vector]++;
}

SHM_TEST(descriptor_is_revoked_before_its_request_completes_in_error)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });

    p->a.attr.retry_cnt = 0;
    pair_connect(p);
    stop_serving(p);
    cq_arm(p->a.send_cq, PVRDMA_DOORBELL_CQ_ARM);
    p->sim->host_ops.raise_vector = expect_revoked;
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_RETRY_EXC_ERR);
    g_assert_cmpuint(p->a.node->vectors[PVRDMA_VECTOR_CQ], ==, 1);
}

SHM_TEST(impossible_bursts_end_the_link_only)
{
    static const FabricPiece pieces[] = {
        { .length = 4096, .file = 1 },
        { .length = 0 },
        { .length = END_BYTES + 1 },
        { .length = 4096, .offset = SIM_RAM_BYTES - 4095 },
        { .length = 4096, .offset = UINT64_MAX - 100 },
    };

    for (size_t i = 0; i <= G_N_ELEMENTS(pieces); i++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        FabricMemory *ring = p->a.node->shm->writers[FABRIC_BULK].memory;
        /* The first holds the route. */
        FabricHeader *header = &ring->slots[1].header;
        const uint8_t *sent = end_randomise(&p->a);

        stop_serving(p);
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
        g_assert_true(header->flags & FABRIC_ZERO_COPY);
        if (i < G_N_ELEMENTS(pieces)) {
            memcpy(ring->data + header->data_offset, &pieces[i],
                   sizeof(pieces[i]));
        } else {
            /* It follows a slot of the priority ring that never comes. */
            header->msn++;
        }
        p->b.node->deaf = false;
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        expect_bytes(p->b.mr, 0, sent, END_BYTES);
        expect_stat(&p->b, "fabric_failures", 1);
    }
}

SHM_TEST(either_end_migrates_with_descriptors_out)
{
    for (int mover = 0; mover < 2; mover++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        const uint8_t *sent = end_randomise(&p->a);

        post_recv(&p->b, 1, END_BYTES);
        stop_serving(p);
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), END_BYTES);
        sim_migrate(&p->sim->nodes[mover]);
        p->b.node->deaf = false;
        expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
        expect_bytes(p->b.mr, 0, sent, END_BYTES);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        send_and_check(p, END_BYTES);
    }
}
