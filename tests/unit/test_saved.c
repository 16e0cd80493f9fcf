/*
 * Saved state: what it keeps, what it refuses, and going back in time.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "failing_calls.h"
#include "fixture.h"

#define TEST_GROUP "saved"
#define BUSY_PSN 0xfffffe
#define FORMAT_VERSIONS 5

/* Node A gets one of everything, and is left in the middle of its work. */
static Pair *busy_pair(void)
{
    Pair *p = pair_new((Setup){ .kernel = true,
                                .psn = BUSY_PSN,
                                .depth = 16,
                                .cq_depth = 2,
                                .max_sge = 2 });
    Setup datagrams = p->setup;
    End ud = p->a;
    Mr fast = fast_mr(&p->a);

    datagrams.type = PVRDMA_TYPE_UD;
    end_new_qp(&ud, &datagrams, srq_new(p->a.owner, 4, 1));
    end_connect(&ud, PVRDMA_TYPE_UD, PVRDMA_STATE_RTS);
    owner_process(p->a.driver);
    for (int i = 0; i < 3; i++) {
        qp_post_send(p->a.qp,
                     i ? wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE) :
                         registration(&fast),
                     &(PvrdmaSge){ 0 });
    }
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 0);
    post(&p->b, wqe_to(&p->a, PVRDMA_WQE_ATOMIC_FETCH_AND_ADD), 8);
    post(&p->b, wqe_to(&p->a, PVRDMA_WQE_RDMA_READ), 3000);
    sim_settle(p->sim);
    p->sim->cut = true;
    post_recv(&p->a, 7, 5000);
    inject(&p->b, &p->a,
           (RocePacket){ .kind = ROCE_SEND,
                         .position = ROCE_FIRST,
                         .psn = BUSY_PSN + 4,
                         .length = 1024 });
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), 2000);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 10);
    sim_settle(p->sim);
    g_queue_clear_full(&p->sim->recorded, (GDestroyNotify)g_bytes_unref);
    pvrdma_set_vm_stopped(p->a.node->pv, true);
    pvrdma_link_changed(p->a.node->pv, true);
    return p;
}

static void expect_busy_work_to_go_on(Pair *p)
{
    expect_stat(&p->a, "live_contexts", 2);
    expect_stat(&p->a, "live_mrs", 2);
    expect_stat(&p->a, "live_srqs", 1);
    expect_stat(&p->a, "live_qps", 2);
    sim_resume(p->a.node);
    g_assert_cmpuint(expect_packet(p->sim, ROCE_ACK, 3).syndrome, ==,
                     ROCE_NAK_SEQUENCE);
    g_assert_cmpuint(expect_packet(p->sim, ROCE_READ_REQUEST, 1).dma_length, ==,
                     2000);
    expect_packet(p->sim, ROCE_SEND, 3);

    /* The saved answer, the half-filled buffer, the backlog and the event. */
    inject(&p->b, &p->a,
           (RocePacket){ .kind = ROCE_FETCH_ADD,
                         .position = ROCE_ONLY,
                         .psn = BUSY_PSN });
    expect_packet(p->sim, ROCE_ATOMIC_ACK, BUSY_PSN);
    inject(
        &p->b, &p->a,
        (RocePacket){
            .kind = ROCE_SEND, .position = ROCE_LAST, .psn = 3, .length = 1 });
    g_assert_cmpuint(expect_cqe(p->a.recv_cq, 0).byte_len, ==, 1025);
    for (int i = 0; i < 3; i++) {
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    }
    sim_run_for(p->sim, 2 * SIM_MS);
    expect_event(p->a.driver, PVRDMA_ASYNC_PORT_ACTIVE, 1);
}

NETDEV_TEST(busy_device_goes_on)
{
    g_autoptr(Pair) p = busy_pair();
    g_autoptr(GBytes) state = sim_save(p->a.node);
    g_autofree char *text =
        g_base64_encode(g_bytes_get_data(state, NULL), g_bytes_get_size(state));

    g_test_message("state %s", text);
    g_assert_null(sim_load(p->a.node, state, NULL, false));
    expect_busy_work_to_go_on(p);
}

/* Each file is what that test printed when its format was released. */
NETDEV_TEST(every_version_still_loads)
{
    for (int version = 1; version <= FORMAT_VERSIONS; version++) {
        g_autoptr(Pair) p = busy_pair();
        g_autoptr(GBytes) state = NULL;
        g_autofree char *path =
            g_strdup_printf("tests/unit/saved/version-%d.base64", version);
        char *text = NULL;
        size_t len;

        g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
        g_base64_decode_inplace(text, &len);
        g_assert_cmpint(text[0], ==, version);
        state = g_bytes_new_take(text, len);
        g_assert_null(sim_load(p->a.node, state, NULL, false));
        expect_busy_work_to_go_on(p);
    }
}

NETDEV_TEST(every_stage_of_probing)
{
    Sim *sim = sim_new(&sim_simulated_world, 0, NULL, NULL);
    SimNode *node = &sim->nodes[0];
    Driver *driver;

    sim_migrate(node);
    driver = driver_prepare(node, PVRDMA_ABI_QP_HANDLES - 1);
    sim_migrate(node);
    reg_write(node, PVRDMA_REGISTER_CONTROL, PVRDMA_CONTROL_ACTIVATE);
    g_assert_true(driver_start(
        driver, (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_CREATE_PD }));
    sim_migrate(node);
    reg_write(node, PVRDMA_REGISTER_MASK, 0);
    g_assert_true(driver_finish(driver, PVRDMA_COMMAND_CREATE_PD, NULL));
    sim_free(sim);
}

NETDEV_TEST(arming_limits_and_fresh_numbers_are_kept)
{
    g_autoptr(Pair) p = pair_new((Setup){ .srq = true });
    Pair *gone = pair_branch(p);
    uint32_t handle;

    driver_destroy(p->b.driver, PVRDMA_COMMAND_DESTROY_QP, gone->b.qp->handle);
    post_recv(&p->b, 1, 10);
    driver_run(p->b.driver,
               (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_MODIFY_SRQ,
                                .modify_srq = { p->b.qp->srq->handle,
                                                PVRDMA_SRQ_MASK_LIMIT,
                                                { .srq_limit = 1 } } });
    cq_arm(p->b.recv_cq, PVRDMA_DOORBELL_CQ_ARM);
    sim_migrate(p->b.node);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 10);
    expect_event(p->b.driver, PVRDMA_ASYNC_SRQ_LIMIT_REACHED,
                 p->b.qp->srq->handle);
    g_assert_true(driver_next_notification(p->b.driver, &handle));
    g_assert_cmpuint(pair_branch(p)->b.qp->number, >, gone->b.qp->number);
    g_assert_cmpuint(pair_branch(p)->b.qp->handle, >, gone->b.qp->handle + 1);
}

static void expect_refusal(SimNode *node, GBytes *state,
                           const PvrdmaConfig *config, const char *cause)
{
    g_autofree char *error = sim_load(node, state, config, false);

    g_assert_nonnull(error);
    g_assert_nonnull(strstr(error, cause));
    g_assert_cmpuint(sim_stat(node, "live_contexts"), ==, 0);
}

NETDEV_TEST(refusals_name_the_cause)
{
    g_autoptr(Pair) p = busy_pair();
    g_autoptr(GBytes) state = sim_save(p->a.node);
    g_autoptr(GBytes) newer = g_bytes_new_static("\6", 1);
    g_autoptr(GBytes) zeros = g_bytes_new_static("\0\0\0", 3);
    PvrdmaConfig config = sim_default_config();

    for (size_t len = 1; len < g_bytes_get_size(state); len++) {
        g_autoptr(GBytes) part = g_bytes_new_from_bytes(state, 0, len);

        expect_refusal(p->a.node, part, NULL, "truncated");
    }
    expect_refusal(p->a.node, zeros, NULL, "truncated");
    expect_refusal(p->a.node, newer, NULL, "format is version 6");
    config.max_cq = 100;
    expect_refusal(p->a.node, state, &config, "dev-caps-max-cq=32768");
}

static void provoke(Pair *p)
{
    static const RoceKind kinds[] = { ROCE_SEND,          ROCE_WRITE,
                                      ROCE_READ_REQUEST,  ROCE_FETCH_ADD,
                                      ROCE_READ_RESPONSE, ROCE_ACK,
                                      ROCE_ATOMIC_ACK };
    uint8_t frame[FRAME_BYTES];

    for (int i = 0; i < 30; i++) {
        uint32_t dice = g_rand_int(p->sim->rand);
        RocePacket pkt = { .kind = kinds[dice % G_N_ELEMENTS(kinds)],
                           .position = ROCE_ONLY,
                           .psn = BUSY_PSN + (dice >> 8) % 7 };

        if (pkt.kind <= ROCE_WRITE || pkt.kind == ROCE_READ_RESPONSE) {
            pkt.position = (dice >> 16) % 4;
            pkt.length = 1024;
        }
        sim_deliver(p->a.node, frame, forge(&p->b, &p->a, pkt, frame));
        sim_run_for(p->sim, i % 10 ? 0 : 100 * SIM_MS);
    }
}

/* Whatever loads must then run, and be fit to save and load again. */
NETDEV_TEST(damage_is_refused_or_harmless)
{
    g_autoptr(Pair) p = busy_pair();
    g_autoptr(GBytes) state = sim_save(p->a.node);
    size_t len = g_bytes_get_size(state);
    unsigned refused = 0, rounds = g_test_thorough() ? 100000 : 4000;

    for (unsigned round = 0; round < rounds; round++) {
        uint8_t *bytes = g_memdup2(g_bytes_get_data(state, NULL), len);
        g_autoptr(GBytes) damaged = g_bytes_new_take(bytes, len);
        g_autofree char *error = NULL;

        /* The objects are at the end, behind the GID table. */
        for (unsigned i = 0; i <= round % 3; i++) {
            uint32_t dice = g_rand_int(p->sim->rand);

            bytes[len - 1 - (dice >> 8) % (round % 8 ? 900 : len)] ^=
                round % 2 ? 1U << dice % 7 : dice;
        }
        error = sim_load(p->a.node, damaged, NULL, round % 5 == 0);
        refused += error != NULL;
        if (!error) {
            sim_resume(p->a.node);
            provoke(p);
            sim_migrate(p->a.node);
            g_queue_clear_full(&p->sim->recorded,
                               (GDestroyNotify)g_bytes_unref);
        }
    }
    g_assert_cmpuint(refused, >, rounds / 10);
    g_assert_cmpuint(refused, <, rounds - rounds / 10);
}

NETDEV_TEST(rolling_back_fails_only_remote_connections)
{
    for (int loopback = 0; loopback < 2; loopback++) {
        g_autoptr(Pair) p = pair_new((Setup){ .loopback = loopback });
        g_autoptr(GBytes) state = NULL;

        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 10);
        sim_settle(p->sim);
        state = sim_save(p->a.node);
        g_assert_null(sim_load(p->a.node, state, NULL, true));
        p->sim->recording = true;
        sim_migrate(p->a.node);
        post_recv(&p->b, 1, 10);
        expect_cqe(p->a.send_cq, loopback ? PVRDMA_STATUS_SUCCESS :
                                            PVRDMA_STATUS_WR_FLUSH_ERR);
        expect_silence(p->sim);
        if (!loopback) {
            expect_event(p->a.driver, PVRDMA_ASYNC_QP_FATAL, p->a.qp->handle);
        }
    }
}

NETDEV_TEST(failure_that_the_guest_has_overtaken_is_not_saved)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    p->a.qp->sq.state->prod_tail = UINT32_MAX;
    qp_ring_send(p->a.qp);
    g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_ERR));
    sim_migrate(p->a.node);
    expect_no_event(p->a.driver);
}

NETDEV_TEST(each_allocation_of_a_load_may_fail)
{
    g_autoptr(Pair) p = busy_pair();
    g_autoptr(GBytes) state = sim_save(p->a.node);
    int nth = 1;

    for (bool reached = true; reached; nth++) {
        g_autofree char *error = NULL;

        fail_call(nth);
        error = sim_load(p->a.node, state, NULL, false);
        reached = call_failed();
        g_assert_cmpint(!!error, ==, reached);
        g_assert_cmpint(!sim_stat(p->a.node, "live_reserved_bytes"), ==,
                        reached);
    }
    g_assert_cmpint(nth, >, 20);
    sim_resume(p->a.node);
    expect_busy_work_to_go_on(p);
}
