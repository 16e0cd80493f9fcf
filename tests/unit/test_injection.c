/*
 * Faults on demand, and hostile timing.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hw/rdma/diag/rdma_faults.h"
#include "fixture.h"

#define TEST_GROUP "injection"
#define ON_TRANSPORT (ON_SOFT | ON_SHM)
#define WRITE PVRDMA_WQE_RDMA_WRITE

static void write_checked(Pair *p, uint32_t length)
{
    uint8_t *data = end_randomise(&p->a);

    post(&p->a, wqe_to(&p->b, WRITE), length);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 0, data, length);
}

static void take_hits(const RdmaFaultSummary *rule, void *hits)
{
    *(uint64_t *)hits += rule->hits;
}

static uint64_t hits_of(const End *end)
{
    uint64_t hits = 0;

    pvrdma_foreach_rule(end->node->pv, take_hits, &hits);
    return hits;
}

CONFORMANCE(the_101st_write_fails_at_both_ends)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    add_rule(&p->a, "completion-error status=rem-access-err opcode=write "
                    "after=100 count=1");
    for (int i = 0; i < 100; i++) {
        post(&p->a, wqe_to(&p->b, i % 2 ? WRITE : PVRDMA_WQE_RDMA_READ), 64);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    }
    for (int i = 0; i < 50; i++) {
        write_checked(p, 64);
    }
    post(&p->a, wqe_to(&p->b, WRITE), 64);
    post(&p->a, wqe_to(&p->b, WRITE), 64);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_REM_ACCESS_ERR);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_WR_FLUSH_ERR);
    expect_state(&p->a, PVRDMA_STATE_ERR);
    if (!running(ON_RXE)) {
        expect_event(p->b.driver, PVRDMA_ASYNC_QP_ACCESS_ERR, p->b.qp->handle);
    }
    expect_cause(&p->a, "remote access error: injected by rule 1");
    expect_stat(&p->a, "faults_injected", 1);
    expect_usable(p);
}

NETDEV_TEST(a_rule_of_the_property_acts_on_requests)
{
    PvrdmaConfig config = sim_default_config();
    g_autoptr(Pair) p = NULL;

    config.faults = "completion-error status=rem-op-err opcode=write after=1";
    p = pair_new((Setup){ .config = &config });
    write_checked(p, 64);
    post(&p->a, wqe_to(&p->b, WRITE), 64);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_REM_OP_ERR);
    expect_cause(&p->a, "injected by rule 1");
}

CONFORMANCE(each_status_of_a_send)
{
    static const struct {
        const char *name;
        uint32_t status;
    } cases[] = {
        { "loc-len-err", PVRDMA_STATUS_LOC_LEN_ERR },
        { "loc-qp-op-err", PVRDMA_STATUS_LOC_QP_OP_ERR },
        { "loc-prot-err", PVRDMA_STATUS_LOC_PROT_ERR },
        { "wr-flush-err", PVRDMA_STATUS_WR_FLUSH_ERR },
        { "bad-resp-err", PVRDMA_STATUS_BAD_RESP_ERR },
        { "rem-inv-req-err", PVRDMA_STATUS_REM_INV_REQ_ERR },
        { "rem-op-err", PVRDMA_STATUS_REM_OP_ERR },
        { "retry-exc-err", PVRDMA_STATUS_RETRY_EXC_ERR },
        { "rnr-retry-exc-err", PVRDMA_STATUS_RNR_RETRY_EXC_ERR },
    };
    g_autoptr(Pair) first = pair_new((Setup){ 0 });

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Pair *p = pair_branch(first);

        add_rule(&p->a, "completion-error status=%s qp=%u min-size=9",
                 cases[i].name, p->a.qp->number);
        post_recv(&p->a, 5, 8);
        post(&p->a, wqe_to(&p->b, WRITE), 8);
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 9);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        expect_cqe(p->a.send_cq, cases[i].status);
        expect_cqe(p->a.recv_cq, PVRDMA_STATUS_WR_FLUSH_ERR);
        expect_state(&p->a, PVRDMA_STATE_ERR);
    }
    write_checked(first, 100);
}

TEST_ON(WITH_FAST_REG, a_status_waits_for_a_request_that_can_get_it)
{
    g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });
    Mr mr = fast_mr(&p->a);

    add_rule(&p->a, "completion-error status=mw-bind-err");
    write_checked(p, 100);
    qp_post_send(p->a.qp, registration(&mr), NULL);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_MW_BIND_ERR);
}

TEST_ON(ON_TRANSPORT, a_receive_fails_and_so_does_its_send)
{
    static const struct {
        const char *rule;
        uint32_t opcode, receive, send;
    } cases[] = {
        { "loc-len-err opcode=recv", PVRDMA_WQE_SEND, PVRDMA_STATUS_LOC_LEN_ERR,
          PVRDMA_STATUS_REM_INV_REQ_ERR },
        { "loc-prot-err opcode=recv", PVRDMA_WQE_SEND,
          PVRDMA_STATUS_LOC_PROT_ERR, PVRDMA_STATUS_REM_OP_ERR },
        { "loc-access-err", PVRDMA_WQE_RDMA_WRITE_WITH_IMM,
          PVRDMA_STATUS_LOC_ACCESS_ERR, PVRDMA_STATUS_REM_ACCESS_ERR },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });

        add_rule(&p->b, "completion-error status=%s", cases[i].rule);
        post_recv(&p->b, 1, 64);
        post(&p->a, wqe_to(&p->b, cases[i].opcode), 64);
        expect_cqe(p->b.recv_cq, cases[i].receive);
        expect_cqe(p->a.send_cq, cases[i].send);
        expect_cause(&p->b, "injected by rule 1");
    }
}

TEST_ON(WITH_SRQS, objects_fail_at_once_or_on_a_request)
{
    static const struct {
        const char *name;
        uint32_t event;
    } cases[] = {
        { "qp-error", PVRDMA_ASYNC_QP_FATAL },
        { "cq-error", PVRDMA_ASYNC_CQ_ERR },
        { "srq-error", PVRDMA_ASYNC_SRQ_ERR },
        { "device-fatal", PVRDMA_ASYNC_DEVICE_FATAL },
    };

    for (size_t i = 0; i < 2 * G_N_ELEMENTS(cases); i++) {
        g_autoptr(Pair) p = pair_new((Setup){ .srq = true });
        uint32_t handles[] = { p->a.qp->handle, p->a.send_cq->handle,
                               p->a.qp->srq->handle, RDMA_PORT_NUMBER };

        add_rule(&p->a, "%s%s", cases[i / 2].name, i % 2 ? " after=1" : "");
        if (i % 2) {
            write_checked(p, 64);
            post(&p->a, wqe_to(&p->b, WRITE), 64);
        }
        expect_event(p->a.driver, cases[i / 2].event, handles[i / 2]);
        if (i / 2) {
            expect_event(p->a.driver, PVRDMA_ASYNC_QP_FATAL, p->a.qp->handle);
        }
        expect_state(&p->a, PVRDMA_STATE_ERR);
        expect_cause(&p->a, "%s: injected by rule 1", cases[i / 2].name);
        g_assert_cmpuint(hits_of(&p->a), ==, 1);
    }
}

TEST_ON(ON_TRANSPORT, rnr_though_a_receive_is_there)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    uint8_t *data = end_randomise(&p->a);

    add_rule(&p->b, "rnr count=3");
    post_recv(&p->b, 1, 5000);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 5000);
    expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 0, data, 5000);
    expect_stat(&p->a, "rx_rnr_naks", 3);
}

TEST_ON(ON_TRANSPORT, data_survives_each_fault_of_packets)
{
    static const struct {
        const char *name, *counter;
    } cases[] = {
        { "drop", "rx_drop_out_of_sequence" },
        { "delay ms=2", "rx_drop_out_of_sequence" },
        { "duplicate", "rx_duplicate_requests" },
        { "reorder", "rx_drop_out_of_sequence" },
        { "corrupt", "rx_drop_out_of_sequence" },
    };

    for (size_t i = 0; i < 4 * G_N_ELEMENTS(cases); i++) {
        g_autoptr(Pair) p = pair_new((Setup){ .loopback = i & 2 });
        End *end = i % 2 ? &p->a : &p->b;
        uint8_t *data;

        add_rule(end, "%s probability=0.05 seed=%zu direction=%s",
                 cases[i / 4].name, i, i % 2 ? "out" : "in");
        for (int round = 0; round < 3; round++) {
            write_checked(p, END_BYTES);
        }
        data = end_randomise(&p->a);
        post(&p->b, wqe_to(&p->a, PVRDMA_WQE_RDMA_READ), END_BYTES);
        expect_cqe(p->b.send_cq, PVRDMA_STATUS_SUCCESS);
        expect_bytes(p->b.mr, 0, data, END_BYTES);
        sim_run_for(p->sim, 20 * SIM_MS);
        g_assert_cmpuint(hits_of(end), >, 0);
        g_assert_cmpuint(sim_stat(p->b.node, cases[i / 4].counter), >, 0);
    }
}

NETDEV_TEST(corruption_and_marks_are_on_the_wire)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    add_rule(&p->a, "corrupt count=1");
    add_rule(&p->a, "ecn after=2 count=1");
    write_checked(p, END_BYTES);
    expect_stat(&p->b, "rx_drop_icrc", 1);
    expect_stat(&p->b, "rx_congestion_marks", 1);
    expect_stat(&p->a, "rx_congestion_notices", 1);
}

TEST_ON(ON_TRANSPORT, marks_on_any_link)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    add_rule(&p->a, "ecn count=1");
    write_checked(p, END_BYTES);
    expect_stat(&p->a, "rx_congestion_notices", 1);
    add_rule(&p->b, "ecn count=2");
    write_checked(p, END_BYTES);
    expect_stat(&p->b, "rx_congestion_marks", running(ON_NETDEV) ? 3 : 2);
}

static uint64_t drops_with(unsigned seed)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    uint64_t pattern = 0;

    add_rule(&p->b, "rnr probability=0.5 seed=%u", seed);
    for (int i = 0; i < 20; i++) {
        post_recv(&p->b, 1, 8);
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 8);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        pattern = pattern * 31 + hits_of(&p->b);
    }
    return pattern;
}

TEST(a_seed_gives_the_same_faults)
{
    g_assert_cmpuint(drops_with(1), ==, drops_with(1));
    g_assert_cmpuint(drops_with(1), !=, drops_with(2));
}

TEST(only_the_first_rep_to_that_peer)
{
    static const uint8_t attributes[] = { 0x10, 0x13, 0x13 };
    g_autoptr(Pair) p =
        pair_new((Setup){ .type = PVRDMA_TYPE_GSI, .kernel = true });
    RdmaGid peer = driver_gid(p->b.node, GID_IPV4);

    add_rule(&p->a, "drop peer=2001:db8::77");
    add_rule(&p->a, "drop message=rep count=1 peer=%s",
             rdma_gid_text(&peer).text);
    for (size_t i = 0; i < sizeof(attributes); i++) {
        const uint8_t mad[24] = { i, 7, [17] = attributes[i] };

        mr_write(p->a.mr, 0, mad, sizeof(mad));
        post_recv(&p->b, 1, 1024);
        post(&p->a, datagram_to(&p->b, GID_IPV4), 256);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        if (i == 1) {
            expect_no_cqe(p->b.recv_cq);
        } else {
            expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
            expect_bytes(p->b.mr, RDMA_GRH_BYTES, mad, sizeof(mad));
        }
    }
}

CONFORMANCE(stalls_last_until_cleared_or_for_a_time)
{
    for (int completions = 0; completions < 2; completions++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        g_autofree char *wait = NULL;
        const char *queue = completions ? "completions" : "requests";
        uint32_t rule = add_rule(&p->a, "stall after=1 queue=%s", queue);
        int64_t start;

        for (int id = 0; id < 3; id++) {
            PvrdmaSendWqe wqe = wqe_to(&p->b, WRITE);

            wqe.wr_id = id;
            post(&p->a, wqe, 8);
        }
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        sim_run_for(p->sim, 30 * SIM_MS);
        expect_no_cqe(p->a.send_cq);
        wait = waits_of(&p->a);
        g_assert_cmpstr(wait, ==, "the end of rule 1's stall");
        g_assert_true(pvrdma_clear_faults(p->a.node->pv, rule));
        g_assert_false(pvrdma_clear_faults(p->a.node->pv, rule));
        g_assert_cmpuint(expect_cqe(p->a.send_cq, 0).wr_id, ==, 1);
        g_assert_cmpuint(expect_cqe(p->a.send_cq, 0).wr_id, ==, 2);

        add_rule(&p->a, "stall ms=20 queue=%s", queue);
        start = p->sim->now;
        write_checked(p, 100);
        g_assert_cmpint(p->sim->now - start, >=, 19 * SIM_MS);
    }
}

TEST(migration_loses_nothing_that_is_held)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    add_rule(&p->a, "stall queue=completions");
    add_rule(&p->a, "stall after=1");
    add_rule(&p->b, "delay after=2 ms=1000");
    post(&p->a, wqe_to(&p->b, WRITE), 8);
    post(&p->a, wqe_to(&p->b, WRITE), 8);
    expect_no_cqe(p->a.send_cq);
    sim_migrate(p->a.node);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    pvrdma_clear_faults(p->a.node->pv, 0);
    sim_run_for(p->sim, SIM_MS);
    sim_migrate(p->b.node);
    pvrdma_clear_faults(p->b.node->pv, 0);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
}

TEST_ON(WITH_SRQS, commands_fail)
{
    static const char *const names[CREATION_COUNT] = {
        "alloc-pd", "reg-mr", "create-cq", "create-srq", "create-qp"
    };
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    for (Creation kind = 0; kind < CREATION_COUNT; kind++) {
        add_rule(&p->a, "command-error command=%s after=1 count=1",
                 names[kind]);
        for (int i = 0; i < 3; i++) {
            g_assert_cmpint(
                driver_try(p->a.driver, creation(&p->a, kind), NULL), ==,
                i != 1);
        }
    }
    expect_cause(&p->a, "CREATE_MR failed: injected by rule 2");
    add_rule(&p->a, "command-error command=modify-qp");
    g_assert_false(qp_move(p->a.qp, PVRDMA_STATE_SQD));
    g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_ERR));
}

static void expect_refusal(const End *end, const char *rule, const char *advice)
{
    g_auto(GStrv) words = g_strsplit(rule, " ", -1);
    g_autofree char *error = NULL;

    g_assert_cmpuint(
        pvrdma_inject(end->node->pv, (const char *const *)words, &error), ==,
        0);
    if (!strstr(error, advice)) {
        g_assert_cmpstr(error, ==, advice);
    }
}

CONFORMANCE(a_wrong_rule_gets_the_choices)
{
    static const char *const cases[][2] = {
        { "", "completion-error, qp-error" },
        { "explode", "stall, command-error" },
        { "stall colour=red", "seed, queue, ms" },
        { "stall ms", "KEY=VALUE" },
        { "stall ms=1 ms=2", "each key once" },
        { "stall ms=-1", "from 1 to 3600000" },
        { "stall probability=nan", "from 0 to 1" },
        { "stall peer=node1", "an IPv4 or IPv6 address" },
        { "stall peer=0.0.0.0", "of one host" },
        { "stall peer=224.0.0.1", "of one host" },
        { "stall min-size=9 max-size=8", "above max-size" },
        { "stall max-size=1023 min-size=1k", "above max-size" },
        { "stall min-size=1KB", "a size, such as" },
        { "stall ms=0.5", "a whole number" },
        { "stall opcode=ack", "local-inv, recv" },
        { "stall opcode=recv", "queue=completions" },
        { "completion-error", "loc-len-err, " },
        { "completion-error opcode=send status=rem-access-err",
          "rem-inv-req-err, rem-op-err" },
    };
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        expect_refusal(&p->a, cases[i][0], cases[i][1]);
    }
    if (running(ON_VERBS)) {
        expect_refusal(&p->a, "drop", "with ibdev=");
        expect_refusal(&p->a, "qp-error opcode=recv", "with ibdev=");
    }
    for (int i = 0; i < RDMA_MAX_FAULT_RULES; i++) {
        add_rule(&p->a, "stall opcode=read");
    }
    expect_refusal(&p->a, "stall", "at most 64");
    write_checked(p, 8);
}

static Pair *hostile_pair(Setup setup)
{
    static PvrdmaConfig config;

    config = sim_default_config();
    config.hostile_timing = true;
    setup.config = &config;
    return pair_new(setup);
}

CONFORMANCE(hostile_timing_reads_a_buffer_late)
{
    g_autoptr(Pair) p = hostile_pair((Setup){ 0 });
    uint8_t *data;

    post(&p->a, wqe_to(&p->b, WRITE), 64);
    data = end_randomise(&p->a);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 0, data, 64);
}

TEST(hostile_timing_shuffles_qps_but_not_one_qp)
{
    g_autoptr(Pair) p = hostile_pair((Setup){ 0 });
    uint64_t done[8] = { 0 }, last = 0, inversions = 0;

    for (uint64_t qp = 0; qp < G_N_ELEMENTS(done); qp++) {
        Pair *branch = pair_branch(p);

        for (uint64_t i = 0; i < 4; i++) {
            PvrdmaSendWqe wqe = wqe_to(&p->b, WRITE);

            wqe.wr_id = qp * 4 + i;
            post(&branch->a, wqe, 8);
        }
    }
    for (size_t i = 0; i < 4 * G_N_ELEMENTS(done); i++) {
        uint64_t id = expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS).wr_id;

        g_assert_cmpuint(id % 4, ==, done[id / 4]++);
        inversions += id < last;
        last = id;
    }
    g_assert_cmpuint(inversions, >, 0);
}

TEST(hostile_timing_overruns_and_notifies_early)
{
    g_autoptr(Pair) p = hostile_pair((Setup){ .cq_depth = 4 });
    uint32_t handle, early = 0;

    for (int i = 0; i < 40; i++) {
        cq_arm(p->a.recv_cq, PVRDMA_DOORBELL_CQ_ARM);
        early += driver_next_notification(p->a.driver, &handle);
    }
    g_assert_true(early > 0 && early < 40);
    for (int i = 0; i < 5; i++) {
        sim_run_for(p->sim, 10 * SIM_MS);
        expect_no_event(p->a.driver);
        post(&p->a, wqe_to(&p->b, WRITE), 8);
    }
    sim_run_for(p->sim, 10 * SIM_MS);
    expect_event(p->a.driver, PVRDMA_ASYNC_CQ_ERR, p->a.send_cq->handle);
    expect_cause(&p->a, "of 4 entries, overran");
}
