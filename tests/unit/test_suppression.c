/*
 * Doorbells that the extended provider leaves out.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "suppression"

CONFORMANCE(a_failed_qp_flushes_receives_from_before_and_after)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });

    g_assert_cmpint(p->a.owner.quiet_receives, ==, SOFT_OR_VERBS(true, false));
    for (int round = 0; round < 2; round++) {
        post_recv(&p->a, 1, 10);
        g_assert_false(*qp_flushing(p->a.qp));
        if (round) {
            g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_ERR));
        } else {
            post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), END_BYTES + 1);
        }
        g_assert_cmpuint(
            expect_cqe(p->a.recv_cq, PVRDMA_STATUS_WR_FLUSH_ERR).wr_id, ==, 1);
        if (running(ON_NETDEV)) {
            sim_migrate(p->a.node);
        }
        post_recv(&p->a, 2, 10);
        g_assert_cmpuint(
            expect_cqe(p->a.recv_cq, PVRDMA_STATUS_WR_FLUSH_ERR).wr_id, ==, 2);
        g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_RESET));
        end_connect(&p->a, PVRDMA_TYPE_RC, PVRDMA_STATE_RTS);
    }
}

NETDEV_TEST(a_qp_that_a_snapshot_fails_asks_for_doorbells)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    g_autoptr(GBytes) state = sim_save(p->a.node);

    g_assert_null(sim_load(p->a.node, state, NULL, true));
    g_assert_false(*qp_flushing(p->a.qp));
    sim_resume(p->a.node);
    sim_settle(p->sim);
    post_recv(&p->a, 1, 10);
    expect_cqe(p->a.recv_cq, PVRDMA_STATUS_WR_FLUSH_ERR);
}

/*
 * A model of the two sides, on processors with store buffers. The process
 * stores its tail and the device its flag; each may fence, and then loads the
 * other's word.
 */
typedef enum Step {
    STORE,
    FENCE,
    LOAD,
    DONE,
} Step;

typedef struct Side {
    bool fences;
    Step step;
    bool buffered;
    bool in_memory;
    bool saw_other;
} Side;

/* NOLINTNEXTLINE(misc-no-recursion): each side has four moves */
static unsigned count_lost(const Side *sides)
{
    unsigned lost = 0;

    if (sides[0].step == DONE && sides[1].step == DONE) {
        return !sides[0].saw_other && !sides[1].saw_other;
    }
    for (int move = 0; move < 4; move++) {
        Side next[] = { sides[0], sides[1] }, *side = &next[move % 2];
        bool drains = move / 2;

        if (drains ? !side->buffered :
                     side->step == DONE || (side->step == FENCE &&
                                            side->fences && side->buffered)) {
            continue;
        }
        if (drains) {
            side->buffered = false;
            side->in_memory = true;
        } else {
            side->buffered |= side->step == STORE;
            side->saw_other =
                side->step++ == LOAD && next[!(move % 2)].in_memory;
        }
        lost += count_lost(next);
    }
    return lost;
}

NETDEV_TEST(no_interleaving_loses_a_receive_and_both_fences_are_needed)
{
    for (int fences = 0; fences < 4; fences++) {
        Side sides[] = { { .fences = fences & 1 }, { .fences = fences & 2 } };

        g_assert_cmpint(count_lost(sides) == 0, ==, fences == 3);
    }
}
