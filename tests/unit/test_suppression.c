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
        g_assert_false(*ring_word(&p->a.qp->sq, PVRDMA_QP_FLUSHING_OFFSET));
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
    g_assert_false(*ring_word(&p->a.qp->sq, PVRDMA_QP_FLUSHING_OFFSET));
    sim_resume(p->a.node);
    sim_settle(p->sim);
    post_recv(&p->a, 1, 10);
    expect_cqe(p->a.recv_cq, PVRDMA_STATUS_WR_FLUSH_ERR);
}

#define MESSAGE_BYTES 64
#define SHORTEST_DELAY_NS 20000

/* Numbered messages from a to b, and the doorbells that a rings for them. */
typedef struct Stream {
    Pair *p;
    uint32_t posted;
    uint32_t received;
} Stream;

static unsigned doorbells;

static void count_doorbell(SimNode *node, uint64_t offset, uint32_t value)
{
    doorbells++;
    pvrdma_doorbell_write(node->pv, offset, value, sizeof(value));
}

static Stream stream_on(Pair *p)
{
    doorbells = 0;
    p->a.node->doorbell = count_doorbell;
    return (Stream){ p, 0, 0 };
}

static uint64_t place_of(uint32_t message)
{
    return (uint64_t)(message % END_DEPTH) * MESSAGE_BYTES;
}

static void post_numbered(Stream *s, uint32_t count, uint32_t flags)
{
    PvrdmaSendWqe wqe = wqe_to(&s->p->b, PVRDMA_WQE_SEND);

    for (wqe.send_flags = flags; count--; s->posted++) {
        PvrdmaSge from = mr_sge(s->p->a.mr, place_of(s->posted), MESSAGE_BYTES);
        PvrdmaSge to = mr_sge(s->p->b.mr, place_of(s->posted), MESSAGE_BYTES);

        mr_write(s->p->a.mr, place_of(s->posted), &s->posted,
                 sizeof(s->posted));
        qp_post_recv(s->p->b.qp, s->posted, 1, &to);
        qp_post_send(s->p->a.qp, wqe, &from);
    }
}

static void receive_until(Stream *s, uint32_t count)
{
    for (; s->received < count; s->received++) {
        g_assert_cmpuint(
            expect_cqe(s->p->b.recv_cq, PVRDMA_STATUS_SUCCESS).wr_id, ==,
            s->received);
        expect_bytes(s->p->b.mr, place_of(s->received), &s->received,
                     sizeof(s->received));
    }
}

static bool is_quiet(const End *end)
{
    return *ring_word(&end->qp->sq, PVRDMA_QP_QUIET_SENDS_OFFSET);
}

CONFORMANCE(a_stream_rings_for_less_than_one_message_in_ten)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    Stream s = stream_on(p);
    unsigned rung = 0;

    /* A real clock could end the stream, so only a simulation is counted. */
    for (int round = 0; round < 4; round++) {
        doorbells = 0;
        post_numbered(&s, 99, 0);
        post_numbered(&s, 1, SIGNALLED);
        rung += doorbells;
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        receive_until(&s, s.posted);
    }
    g_assert_cmpuint(rung, <=, SOFT_OR_VERBS(20, s.posted));
    expect_stat(&p->a, "tx_retransmits", 0);
}

TEST(whatever_ends_a_stream_sends_its_tail)
{
    enum {
        POLL,
        ARM,
        COMMAND,
        TIMER,
        STOP,
        MIGRATION,
        SUSPEND,
        WAYS
    };

    for (int way = 0; way < WAYS; way++) {
        g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
        Stream s = stream_on(p);
        PvrdmaCqe cqe;

        post_numbered(&s, 10, 0);
        sim_settle(p->sim);
        g_assert_true(is_quiet(&p->a));
        g_assert_cmpuint(sim_stat(p->a.node, PACKETS_SENT), ==, doorbells);
        g_assert_cmpuint(doorbells, ==, 4);
        if (way == POLL) {
            g_assert_false(cq_poll(p->a.recv_cq, &cqe));
        } else if (way == ARM) {
            cq_arm(p->a.send_cq, PVRDMA_DOORBELL_CQ_ARM);
        } else if (way == COMMAND) {
            qp_query(p->a.qp);
        } else if (way == TIMER) {
            sim_run_for(p->sim, SHORTEST_DELAY_NS);
        } else if (way == STOP) {
            pvrdma_set_vm_stopped(p->a.node->pv, true);
            sim_resume(p->a.node);
        } else {
            sim_set_bus_master(p->a.node, way != SUSPEND);
            sim_migrate(p->a.node);
            sim_set_bus_master(p->a.node, true);
        }
        sim_settle(p->sim);
        g_assert_false(is_quiet(&p->a));
        g_assert_cmpuint(sim_stat(p->a.node, PACKETS_SENT), >=, 10);
        expect_stat(&p->a, "stream_timeouts", way == TIMER);
        receive_until(&s, 10);
    }
}

TEST(a_message_that_waits_for_an_answer_is_never_held)
{
    for (int watches_buffer = 0; watches_buffer < 2; watches_buffer++) {
        g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
        Stream s = stream_on(p);
        PvrdmaCqe cqe;

        /* After a stream, the device is at its most eager to suppress. */
        post_numbered(&s, 100, 0);
        g_assert_false(cq_poll(p->a.send_cq, &cqe));
        for (int round = 0; round < 20; round++) {
            if (watches_buffer) {
                post(&p->b, wqe_to(&p->a, PVRDMA_WQE_RDMA_WRITE), 0);
                expect_cqe(p->b.send_cq, PVRDMA_STATUS_SUCCESS);
            } else {
                g_assert_false(cq_poll(p->a.recv_cq, &cqe));
            }
            doorbells = 0;
            post_numbered(&s, 1, 0);
            g_assert_cmpuint(doorbells, ==, 1);
        }
        receive_until(&s, s.posted);
    }
}

TEST(a_slow_sender_is_never_held_and_soon_costs_few_timers)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    Stream s = stream_on(p);

    for (int i = 0; i < 1000; i++) {
        post_numbered(&s, 1, 0);
        g_assert_cmpuint(doorbells, ==, s.posted);
        sim_run_for(p->sim, SHORTEST_DELAY_NS);
        receive_until(&s, s.posted);
    }
    g_assert_cmpuint(sim_stat(p->a.node, "stream_timeouts"), <, 10);
    sim_run_for(p->sim, 1000 * SIM_MS);
    g_assert_cmpint(p->a.node->timer, ==, RDMA_NEVER);
}

TEST(a_buffer_that_is_free_at_once_is_read_at_once)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    Stream s = stream_on(p);

    post_numbered(&s, 10, 0);
    g_assert_true(is_quiet(&p->a));
    post_numbered(&s, 1, PVRDMA_WQE_FLAG_INLINE);
    end_randomise(&p->a);
    receive_until(&s, s.posted);
}

TEST(rules_and_checked_buffers_see_every_doorbell)
{
    for (int checks = 0; checks < 2; checks++) {
        PvrdmaConfig config = sim_default_config();
        g_autoptr(Pair) p = NULL;
        Stream s;

        config.check_buffers = checks;
        p = pair_new((Setup){ .extended = true, .config = &config });
        if (!checks) {
            add_rule(&p->a, "completion-error status=rem-op-err opcode=read");
        }
        s = stream_on(p);
        post_numbered(&s, 50, 0);
        g_assert_cmpuint(doorbells, ==, 50);
        receive_until(&s, 50);
    }
}

TEST(no_sequence_of_events_leaves_a_request_in_the_ring)
{
    for (uint32_t seed = 1; seed <= 10; seed++) {
        g_autoptr(Pair) p = pair_new((Setup){ .extended = true, .seed = seed });
        Stream s = stream_on(p);
        PvrdmaCqe cqe;

        g_test_message("seed %u", seed);
        while (s.posted < END_DEPTH - 40) {
            switch (g_rand_int(p->sim->rand) % 8) {
            case 0:
                g_assert_false(cq_poll(p->a.send_cq, &cqe));
                break;
            case 1:
                sim_run_for(p->sim, g_rand_int(p->sim->rand) % 30000);
                break;
            case 2:
                sim_migrate(p->a.node);
                break;
            default:
                post_numbered(&s, g_rand_int(p->sim->rand) % 40, 0);
            }
        }
        receive_until(&s, s.posted);
    }
}

TEST(idle_polls_seldom_ring_and_still_find_a_message)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    PvrdmaCqe cqe;

    stream_on(p);
    post_recv(&p->a, 7, 10);
    for (int i = 0; i < 650; i++) {
        g_assert_false(cq_poll(p->a.recv_cq, &cqe));
    }
    g_assert_cmpuint(doorbells, ==, 11);
    post(&p->b, wqe_to(&p->a, PVRDMA_WQE_SEND), 10);
    sim_settle(p->sim);
    g_assert_true(cq_poll(p->a.recv_cq, &cqe));
    g_assert_cmpuint(cqe.wr_id, ==, 7);
    g_assert_cmpuint(doorbells, ==, 11);
}

TEST(the_wait_for_a_long_stream_rings_once)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    Stream s = stream_on(p);
    PvrdmaCqe cqe;

    for (unsigned round = 0; round < 2; round++) {
        post_numbered(&s, round ? 1 : 100, 0);
        doorbells = 0;
        for (int i = 0; i < 650; i++) {
            g_assert_false(cq_poll(p->a.recv_cq, &cqe));
        }
        g_assert_cmpuint(doorbells, ==, round ? 11 : 1);
        receive_until(&s, s.posted);
    }
}
