/*
 * Requests with the inline flag, whose buffer is reused at once.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"
#include "hw/rdma/core/rdma_posted.h"

#define TEST_GROUP "inline"
#define MESSAGES 200

static void post_inline(End *end, PvrdmaSendWqe wqe, uint32_t length)
{
    PvrdmaSge halves[] = { mr_sge(end->mr, 0, length / 2),
                           mr_sge(end->mr, length / 2, length - length / 2) };

    wqe.send_flags |= PVRDMA_WQE_FLAG_INLINE;
    wqe.num_sge = 2;
    qp_post_send(end->qp, wqe, halves);
}

static uint32_t length_of(const Pair *p, int message)
{
    return message % 5                     ? 1U + message :
           p->setup.type == PVRDMA_TYPE_RC ? RDMA_MAX_INLINE_BYTES :
                                             1024;
}

static uint8_t **post_messages(Pair *p)
{
    uint8_t **sent = sim_alloc(p->sim, MESSAGES * sizeof(*sent));

    for (int i = 0; i < MESSAGES; i++) {
        sent[i] = sim_alloc(p->sim, length_of(p, i));
        fill_random(p->sim, sent[i], length_of(p, i));
        mr_write(p->a.mr, 0, sent[i], length_of(p, i));
        post_inline(&p->a,
                    p->setup.type == PVRDMA_TYPE_RC ?
                        wqe_to(&p->b, PVRDMA_WQE_SEND) :
                        datagram_to(&p->b, GID_IPV4),
                    length_of(p, i));
    }
    end_randomise(&p->a);
    return sent;
}

static Mr *post_receives(Pair *p)
{
    const uint32_t room = RDMA_MAX_INLINE_BYTES;
    Mr *mr = mr_new(p->b.owner, (uint64_t)MESSAGES * room, 0, ALL_RIGHTS);

    for (uint64_t i = 0; i < MESSAGES; i++) {
        PvrdmaSge sge = mr_sge(mr, i * room, room);

        qp_post_recv(p->b.qp, i, 1, &sge);
    }
    return mr;
}

static void expect_messages(Pair *p, Mr *mr, uint8_t **sent)
{
    uint32_t header = p->setup.type == PVRDMA_TYPE_RC ? 0 : RDMA_GRH_BYTES;

    for (int i = 0; i < MESSAGES; i++) {
        expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
        expect_bytes(mr, i * RDMA_MAX_INLINE_BYTES + header, sent[i],
                     length_of(p, i));
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    }
}

CONFORMANCE(bytes_are_those_of_the_post_however_long_it_waits)
{
    for (int loopback = 0; loopback < 2; loopback++) {
        g_autoptr(Pair) p = pair_new((Setup){ .loopback = loopback });
        uint8_t **sent = post_messages(p);

        sim_run_for(p->sim, 5 * SIM_MS);
        expect_messages(p, post_receives(p), sent);
    }
}

CONFORMANCE(datagrams_too)
{
    g_autoptr(Pair) p = pair_new((Setup){ .type = PVRDMA_TYPE_UD });
    Mr *mr = post_receives(p);

    add_rule(&p->a, "stall ms=1 after=3 count=1");
    expect_messages(p, mr, post_messages(p));
}

TEST(across_loss_migration_and_the_regions_end)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    uint8_t **sent = post_messages(p);

    driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_MR, p->a.mr->handle);
    sim_migrate(p->a.node);
    p->sim->loss = 0.02;
    expect_messages(p, post_receives(p), sent);
    g_assert_cmpuint(sim_device(p->a.node)->inline_bytes, ==, 0);
}

CONFORMANCE(what_cannot_be_exact_fails_and_says_why)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Pair *q = pair_branch(p), *r = pair_branch(p);
    PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE);

    post_inline(&p->a, wqe, RDMA_MAX_INLINE_BYTES + 1);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_LOC_LEN_ERR);
    expect_cause(&p->a, "IBV_SEND_INLINE and 4097 bytes, but the limit");

    sim_device(p->a.node)->inline_bytes += RDMA_INLINE_POOL_BYTES;
    post_inline(&r->a, wqe, 8);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_LOC_QP_OP_ERR);
    expect_cause(&p->a, "64 MiB of such requests wait already");
    sim_device(p->a.node)->inline_bytes -= RDMA_INLINE_POOL_BYTES;

    p->a.mr->key = 0;
    post_inline(&q->a, wqe, 8);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_LOC_PROT_ERR);
    expect_cause(&p->a, "needs a registered buffer, and lkey 0x0 is no");
}

TEST(a_reset_or_a_failure_frees_them)
{
    for (int reset = 0; reset < 2; reset++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });

        post_messages(p);
        g_assert_cmpuint(sim_device(p->a.node)->inline_bytes, >, 0);
        qp_move(p->a.qp, reset ? PVRDMA_STATE_RESET : PVRDMA_STATE_ERR);
        g_assert_cmpuint(sim_device(p->a.node)->inline_bytes, ==, 0);
    }
}
