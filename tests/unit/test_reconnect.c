/*
 * Migration with an adapter. Node A moves, and node B is its peer.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "failing_calls.h"
#include "fixture.h"
#include "tests/adapter/strict.h"

#define TEST_GROUP "reconnect"
#define MOVE_TEST(name, needs) TEST_ON(ON_MODELS | (needs), name)
#define BYTES 100
/* Where the driver model puts nothing. */
#define QUIET_RAM (SIM_RAM_BASE + (5ULL << 29))

/* The destination's adapter then gives out the numbers that the source had. */
static Pair *movable_pair(Setup setup)
{
    strict_set_conditions((StrictConditions){ .reuses_numbers = true });
    sim_adapter.migrates = true;
    return pair_new(setup);
}

static void load(Pair *p, GBytes *state)
{
    g_assert_cmpstr(sim_load(p->a.node, state, NULL, false), ==, NULL);
    sim_resume(p->a.node);
    sim_settle(p->sim);
}

static void move(Pair *p)
{
    g_autoptr(GBytes) state = sim_save(p->a.node);

    load(p, state);
}

/* Returns a bit for each type of event that has come. */
static uint32_t take_events(Pair *p)
{
    PvrdmaAsyncEvent event;
    uint32_t types = 0;

    sim_wait_for_jobs(p->a.node);
    sim_settle(p->sim);
    while (driver_next_event(p->a.driver, &event)) {
        types |= 1U << event.type;
    }
    return types;
}

/* Each new device warns of an adapter without windows. */
static void expect_no_warning(const Pair *p)
{
    const GPtrArray *warnings = p->a.node->warnings;

    for (unsigned i = 0; i < warnings->len; i++) {
        g_assert_nonnull(
            strstr(warnings->pdata[i], "no type 2 memory windows"));
    }
}

static void expect_exchange(Pair *p)
{
    for (int i = 0; i < 2; i++) {
        End *from = i ? &p->a : &p->b, *to = i ? &p->b : &p->a;
        const uint8_t *sent = end_randomise(from);

        post_recv(to, 1, BYTES);
        post(from, wqe_to(to, PVRDMA_WQE_SEND), BYTES);
        expect_cqe(to->recv_cq, PVRDMA_STATUS_SUCCESS);
        expect_cqe(from->send_cq, PVRDMA_STATUS_SUCCESS);
        expect_bytes(to->mr, 0, sent, BYTES);
    }
}

static void expect_write(Pair *p, uint32_t status)
{
    const uint8_t *before = end_randomise(&p->a), *sent = end_randomise(&p->b);

    post(&p->b, wqe_to(&p->a, PVRDMA_WQE_RDMA_WRITE), BYTES);
    expect_cqe(p->b.send_cq, status);
    expect_bytes(p->a.mr, 0, status ? before : sent, BYTES);
}

MOVE_TEST(old_qps_flush_and_new_ones_use_the_old_objects, 0)
{
    for (int kind = 0; kind < 3; kind++) {
        g_autoptr(Pair) first =
            movable_pair((Setup){ .kernel = kind == 1, .extended = kind == 2 });
        Pair *p = first;

        for (int moves = 0; moves < 3; moves++) {
            const uint8_t *sent = end_randomise(&p->b);

            /* The first receive has ended, and the send waits for one. */
            post_recv(&p->a, 1, BYTES);
            post_recv(&p->a, 2, BYTES);
            post(&p->b, wqe_to(&p->a, PVRDMA_WQE_SEND), BYTES);
            expect_cqe(p->b.send_cq, PVRDMA_STATUS_SUCCESS);
            post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), BYTES);
            move(p);
            expect_cqe(p->a.recv_cq, PVRDMA_STATUS_SUCCESS);
            expect_bytes(p->a.mr, 0, sent, BYTES);
            g_assert_cmpuint(
                expect_cqe(p->a.recv_cq, PVRDMA_STATUS_WR_FLUSH_ERR).wr_id, ==,
                2);
            expect_cqe(p->a.send_cq, PVRDMA_STATUS_WR_FLUSH_ERR);
            g_assert_cmphex(take_events(p), ==,
                            1U << PVRDMA_ASYNC_QP_FATAL |
                                1U << PVRDMA_ASYNC_DEVICE_FATAL);
            p = pair_branch(p);
            expect_exchange(p);
        }
        expect_no_warning(p);
    }
}

MOVE_TEST(without_remote_keys_only_the_qps_have_an_event, 0)
{
    g_autoptr(Pair) p = movable_pair((Setup){ 0 });

    driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_MR, p->a.mr->handle);
    p->a.mr = mr_new(p->a.owner, END_BYTES, 0, PVRDMA_RIGHT_LOCAL_WRITE);
    move(p);
    g_assert_cmphex(take_events(p), ==, 1U << PVRDMA_ASYNC_QP_FATAL);
    expect_exchange(pair_branch(p));
}

MOVE_TEST(an_old_qp_cannot_be_used_again, 0)
{
    g_autoptr(Pair) p = movable_pair((Setup){ .unconnected = true });

    move(p);
    take_events(p);
    g_assert_false(qp_modify(
        p->a.qp, RC_INIT_MASK,
        (PvrdmaQpAttr){ .qp_state = PVRDMA_STATE_INIT, .port_num = 1 }));
    expect_event(p->a.driver, PVRDMA_ASYNC_QP_FATAL, p->a.qp->handle);
    expect_cause(&p->a, "from before a migration");
    g_assert_true(driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_QP,
                                 p->a.qp->handle));
}

MOVE_TEST(an_old_key_grants_nothing, 0)
{
    g_autoptr(Pair) p = movable_pair((Setup){ 0 });
    Mr *old = p->a.mr;

    move(p);
    expect_write(pair_branch(p), PVRDMA_STATUS_REM_ACCESS_ERR);
    expect_cause(&p->a, "register the memory again");
    driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_MR, old->handle);
    for (int i = 0; i < 5; i++) {
        p->a.mr = mr_new(p->a.owner, END_BYTES, 1000, ALL_RIGHTS);
        g_assert_cmphex(p->a.mr->rkey, !=, old->rkey);
    }
    expect_write(pair_branch(p), PVRDMA_STATUS_SUCCESS);
}

MOVE_TEST(no_new_qp_or_window_gets_an_old_number, NEEDS_FAST_REG)
{
    enum {
        COUNT = 20
    };
    g_autoptr(Pair) p = movable_pair((Setup){ .kernel = true });
    uint32_t numbers[2 * COUNT], keys[2 * COUNT];
    Mr old = fast_mr(&p->a), fresh;
    Pair *again;

    for (int i = 0; i < 2 * COUNT; i++) {
        End end = p->a;

        if (i == COUNT) {
            move(p);
        }
        end_new_qp(&end, &p->setup, NULL);
        numbers[i] = end.qp->number;
        keys[i] = fast_mr(&end).key >> 8;
        for (int earlier = 0; earlier < i; earlier++) {
            g_assert_cmpuint(numbers[i], !=, numbers[earlier]);
            g_assert_cmphex(keys[i], !=, keys[earlier]);
        }
    }
    fresh = fast_mr(&p->a);
    again = pair_branch(p);
    qp_post_send(again->a.qp, registration(&fresh), NULL);
    post(&again->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), BYTES);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    qp_post_send(again->a.qp, registration(&old), NULL);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_MW_BIND_ERR);
}

MOVE_TEST(an_srq_keeps_its_receives, NEEDS_SRQS)
{
    g_autoptr(Pair) first = movable_pair((Setup){ .srq = true });
    const uint8_t *sent = end_randomise(&first->b);
    Pair *p = first;

    for (uint64_t id = 0; id < 8; id++) {
        PvrdmaSge place = mr_sge(p->a.mr, id * BYTES, BYTES);

        qp_post_recv(p->a.qp, id, 1, &place);
    }
    for (uint64_t id = 0; id < 8; id++) {
        if (id % 3 == 2) {
            move(p);
            p = pair_branch(p);
        }
        post(&p->b, wqe_to(&p->a, PVRDMA_WQE_SEND), BYTES);
        g_assert_cmpuint(expect_cqe(p->a.recv_cq, 0).wr_id, ==, id);
        expect_bytes(p->a.mr, id * BYTES, sent, BYTES);
    }
    g_assert_cmpuint(ring_count(&p->a.qp->srq->ring), ==, 0);
    expect_no_cqe(p->a.recv_cq);
}

MOVE_TEST(qp1_and_the_addresses_go_on, 0)
{
    g_autoptr(Pair) p =
        movable_pair((Setup){ .type = PVRDMA_TYPE_GSI, .kernel = true });
    g_autoptr(GBytes) state = NULL;
    const uint8_t *sent = end_randomise(&p->a);

    post_recv(&p->a, 1, 1000);
    state = sim_save(p->a.node);
    g_assert_cmpint(p->a.node->announced_gids, ==, 0);
    g_assert_null(sim_load(p->a.node, state, NULL, false));
    g_assert_cmpint(p->a.node->announced_gids, ==, 0);
    post_recv(&p->b, 1, 1000);
    sim_resume(p->a.node);
    post(&p->a, datagram_to(&p->b, GID_IPV4), BYTES);
    expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpint(p->a.node->announced_gids, ==, 2);
    expect_bytes(p->b.mr, RDMA_GRH_BYTES, sent, BYTES);
    post(&p->b, datagram_to(&p->a, GID_IPV4), BYTES);
    expect_cqe(p->a.recv_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->a.mr, RDMA_GRH_BYTES + RDMA_GRH_BYTES, sent,
                 BYTES - RDMA_GRH_BYTES);
    expect_no_warning(p);
}

MOVE_TEST(the_source_goes_on_with_its_keys, 0)
{
    g_autoptr(Pair) p = movable_pair((Setup){ 0 });
    char *error;

    g_bytes_unref(pvrdma_save(p->a.node->pv, PVRDMA_STATE_NEEDS, &error));
    expect_write(p, PVRDMA_STATUS_SUCCESS);
    g_bytes_unref(sim_save(p->a.node));
    sim_resume(p->a.node);
    g_assert_cmphex(take_events(p), ==, 1U << PVRDMA_ASYNC_QP_FATAL);
    g_assert_cmpint(p->a.node->announced_gids, ==, 2);
    g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_RESET));
    g_assert_true(qp_move(p->b.qp, PVRDMA_STATE_RESET));
    pair_connect(p);
    expect_write(p, PVRDMA_STATUS_SUCCESS);
}

static bool is_dirty(const GArray *written, uint64_t page)
{
    for (unsigned i = 0; i < written->len; i++) {
        RdmaDmaSpan span = g_array_index(written, RdmaDmaSpan, i);

        if (page - span.addr < span.bytes) {
            return true;
        }
    }
    return false;
}

static void expect_dirty(const Mr *mr, bool dirty)
{
    for (uint32_t i = 0; i < mr->pages.count; i++) {
        g_assert_cmpint(is_dirty(mr->node->written, mr->pages.addr[i]), ==,
                        dirty);
    }
}

MOVE_TEST(all_that_the_adapter_could_write_is_dirty, NEEDS_FAST_REG)
{
    g_autoptr(Pair) p = movable_pair((Setup){ .kernel = true });
    g_autoptr(GArray) written = g_array_new(false, false, sizeof(RdmaDmaSpan));
    Mr *gone = mr_new(p->a.owner, END_BYTES, 0, ALL_RIGHTS);
    Mr *constant = mr_new(p->a.owner, END_BYTES, 0, PVRDMA_RIGHT_REMOTE_READ);
    Mr bound = fast_mr(&p->a), local = fast_mr(&p->a);
    PvrdmaSendWqe locally = registration(&local);
    PvrdmaSge ended = { QUIET_RAM, BYTES, dma_key(&p->a) }, posted = ended;

    p->a.node->written = written;
    pvrdma_set_ram(p->a.node->pv, NULL, 0, true);
    posted.addr += 1 << 20;
    qp_post_recv(p->a.qp, 1, 1, &ended);
    qp_post_recv(p->a.qp, 2, 1, &posted);
    locally.wr.fast_reg.access_flags = PVRDMA_RIGHT_LOCAL_WRITE;
    qp_post_send(p->a.qp, locally, NULL);
    qp_post_send(p->a.qp, registration(&bound), NULL);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    /* QEMU may copy any page that is dirty by now before the adapter writes. */
    g_array_set_size(written, 0);
    post(&p->b, wqe_to(&p->a, PVRDMA_WQE_SEND), BYTES);
    expect_cqe(p->a.recv_cq, PVRDMA_STATUS_SUCCESS);
    driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_MR, gone->handle);
    g_bytes_unref(sim_save(p->a.node));
    expect_dirty(p->a.mr, true);
    expect_dirty(gone, true);
    expect_dirty(&bound, true);
    expect_dirty(&local, true);
    expect_dirty(constant, false);
    g_assert_true(is_dirty(written, ended.addr));
    g_assert_true(is_dirty(written, posted.addr));
    p->a.node->written = NULL;
}

MOVE_TEST(nothing_lands_once_it_is_saved, 0)
{
    g_autoptr(Pair) p = movable_pair((Setup){ 0 });
    char *error;

    pvrdma_set_vm_stopped(p->a.node->pv, true);
    g_assert_null(pvrdma_save(p->a.node->pv, PVRDMA_STATE_WHOLE, &error));
    g_assert_nonnull(strstr(error, "the adapter was not stopped"));
    g_free(error);
    g_bytes_unref(sim_save(p->a.node));
    expect_write(p, PVRDMA_STATUS_RETRY_EXC_ERR);
}

/* Each is refused by the short part too, which goes ahead of RAM. */
static void expect_refusal(Pair *p, GBytes *const *parts,
                           const PvrdmaConfig *config, const char *cause)
{
    g_autofree char *late = sim_load(p->a.node, parts[0], config, false);
    g_autofree char *early = pvrdma_load(p->a.node->pv, PVRDMA_STATE_NEEDS,
                                         g_bytes_get_data(parts[1], NULL),
                                         g_bytes_get_size(parts[1]), false);

    g_assert_nonnull(strstr(late, cause));
    g_assert_cmpstr(early, ==, late);
    expect_stat(&p->a, "live_contexts", 0);
}

TEST_ON(ON_MLX5, an_unfit_destination_says_why)
{
    g_autoptr(Pair) p = movable_pair((Setup){ 0 });
    char *error;
    g_autoptr(GBytes) needs =
        pvrdma_save(p->a.node->pv, PVRDMA_STATE_NEEDS, &error);
    g_autoptr(GBytes) state = sim_save(p->a.node);
    GBytes *parts[] = { state, needs };
    PvrdmaConfig config = sim_default_config();

    config.max_qp = 100;
    expect_refusal(p, parts, &config, "dev-caps-max-qp: the guest was offered");
    strict_set_conditions((StrictConditions){ .port_down = true });
    expect_refusal(p, parts, NULL, "can carry no QP");
    strict_set_conditions((StrictConditions){ .mtu = IBV_MTU_1024 });
    expect_refusal(p, parts, NULL, "RDMA MTU of 4096");
    strict_set_conditions((StrictConditions){ 0 });
    sim_adapter.migrates = false;
    expect_refusal(p, parts, NULL, "migration=reconnect");
    sim_adapter.migrates = true;
    sim_adapter.name = "irdma";
    expect_refusal(p, parts, NULL, "allow only");
    sim_adapter.name = "mlx5";
    load(p, state);
    expect_exchange(pair_branch(p));
}

TEST_ON(ON_IRDMA, a_better_destination_keeps_the_limits_until_a_reset)
{
    PvrdmaConfig config = sim_default_config();
    g_autoptr(Pair) p = NULL;

    config.max_qp = 4;
    p = movable_pair((Setup){ .config = &config });
    move(p);
    expect_exchange(pair_branch(p));
    g_assert_false(driver_try(p->a.driver, creation(&p->a, CREATE_QP), NULL));
    g_assert_cmpuint(
        driver_probe(p->a.node, PVRDMA_ABI_VERSION)->shared->caps.max_qp, >, 4);
}

TEST_ON(ON_MLX5, the_two_backends_refuse_each_others_state)
{
    g_autoptr(Pair) p = movable_pair((Setup){ 0 });
    g_autoptr(GBytes) state = sim_save(p->a.node);
    g_autoptr(GBytes) other = NULL;
    g_autofree char *without = NULL, *with = NULL;

    sim_adapter.name = NULL;
    with = sim_load(p->a.node, state, NULL, false);
    g_assert_nonnull(strstr(with, "saved with ibdev="));
    other = sim_save(p->a.node);
    sim_adapter.name = "mlx5";
    without = sim_load(p->a.node, other, NULL, false);
    g_assert_nonnull(strstr(without, "saved without ibdev="));
}

/* A process's SRQ, and the kernel's QP1 and window, with work in each. */
static Pair *busy_pair(void)
{
    Pair *p = movable_pair((Setup){ .srq = true, .depth = 8, .max_sge = 2 });
    Setup kernel = p->setup;
    End gsi;

    kernel.kernel = true;
    kernel.srq = false;
    kernel.type = PVRDMA_TYPE_GSI;
    end_init(&gsi, p->a.driver, &kernel);
    end_aim(&gsi, &p->b, &kernel);
    end_connect(&gsi, PVRDMA_TYPE_GSI, PVRDMA_STATE_RTS);
    fast_mr(&gsi);
    post_recv(&gsi, 1, BYTES);
    post_recv(&p->a, 2, BYTES);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), BYTES);
    return p;
}

TEST_ON(ON_MLX5, damage_is_refused_or_harmless)
{
    g_autoptr(Pair) p = busy_pair();
    g_autoptr(GBytes) state = sim_save(p->a.node);
    size_t len = g_bytes_get_size(state);
    unsigned refused = 0, rounds = g_test_thorough() ? 10000 : 300;

    for (unsigned round = 0; round < rounds; round++) {
        uint8_t *bytes = g_memdup2(g_bytes_get_data(state, NULL), len);
        g_autoptr(GBytes) damaged = g_bytes_new_take(bytes, len);
        uint32_t dice = g_rand_int(p->sim->rand);
        g_autofree char *error = NULL;

        /* The objects are at the end, behind the GID table. */
        bytes[len - 1 - (dice >> 8) % 700] ^= 1U << dice % 7;
        error = sim_load(p->a.node, damaged, NULL, false);
        refused += error != NULL;
        if (!error) {
            sim_resume(p->a.node);
            while (sim_step_without_waiting(p->sim)) {
            }
            g_bytes_unref(sim_save(p->a.node));
        }
    }
    g_assert_cmpuint(refused, >, rounds / 10);
    g_assert_cmpuint(refused, <, rounds - rounds / 10);
}

TEST_ON(ON_MLX5, each_call_of_a_load_may_fail)
{
    g_autoptr(Pair) p = busy_pair();
    g_autoptr(GBytes) state = sim_save(p->a.node);
    int nth = 1;

    for (bool reached = true; reached; nth++) {
        g_autofree char *error = NULL;

        pvrdma_reset(p->a.node->pv);
        sim_wait_for_jobs(p->a.node);
        fail_call(nth);
        error = pvrdma_load(p->a.node->pv, PVRDMA_STATE_WHOLE,
                            g_bytes_get_data(state, NULL),
                            g_bytes_get_size(state), false);
        reached = call_failed();
        sim_wait_for_jobs(p->a.node);
        g_assert_cmpint(!sim_stat(p->a.node, "live_reserved_bytes"), ==,
                        !!error);
        g_assert_true(reached || !error);
    }
    g_assert_cmpint(nth, >, 20);
}
