/*
 * What only the verbs backend has: host limits, addresses and waiting.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <sys/resource.h>

#include "fixture.h"

#define TEST_GROUP "verbs"
/* On the adapter's subnet, and nobody's. */
#define ABSENT_HOST 99

TEST_ON(ON_RXE | NEEDS_LAB, limits_are_the_least_of_three)
{
    PvrdmaConfig config = sim_default_config();
    g_autoptr(Pair) p = NULL;
    const PvrdmaCaps *caps;

    config.max_qp = 100;
    config.max_ah = 1 << 24;
    p = pair_new((Setup){ .config = &config });
    caps = &p->a.driver->shared->caps;
    g_assert_cmpuint(caps->max_qp, ==, 100);
    g_assert_cmpuint(caps->max_mr_size, ==, 1 << 30);
    /* Soft-RoCE has 32767 of each. */
    g_assert_cmpuint(caps->max_ah, ==, 32767);
    g_assert_cmpuint(caps->max_cqe, ==, 16384);
}

VERBS_TEST(largest_queues_can_be_made)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    const PvrdmaCaps *caps = &p->a.driver->shared->caps;

    p->a.recv_cq = p->a.send_cq = cq_new(p->a.owner, caps->max_cqe);
    if (caps->max_srq) {
        srq_new(p->a.owner, caps->max_srq_wr, caps->max_srq_sge);
    }
    for (int rc = 0; rc < 2; rc++) {
        end_new_qp(&p->a,
                   &(Setup){ .type = rc ? PVRDMA_TYPE_RC : PVRDMA_TYPE_UD,
                             .depth = caps->max_qp_wr,
                             .max_sge = caps->max_sge },
                   NULL);
    }
    expect_stat(&p->a, "live_qps", 3);
}

VERBS_TEST(driver_without_qp_handles_is_refused)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    g_assert_false(driver_activate(driver_prepare(p->a.node, 19)));
    expect_warning(&p->a, "too old");
}

VERBS_TEST(region_of_256_mib_in_runs)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE);
    uint8_t *data = end_randomise(&p->a);
    Mr *huge;

    p->b.node->page_run = 7;
    huge = mr_new(p->b.owner, 256 << 20, 123, ALL_RIGHTS);
    wqe.wr.rdma.rkey = huge->rkey;
    for (int third = 0; third <= 3; third++) {
        uint64_t offset = (huge->length - END_BYTES) * third / 3;

        wqe.wr.rdma.remote_addr = huge->iova + offset;
        post(&p->a, wqe, END_BYTES);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        expect_bytes(huge, offset, data, END_BYTES);
    }
}

TEST_ON(ON_VERBS | NEEDS_LAB, scattered_region_names_the_mapping_limit)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Mr mr;

    g_assert_false(driver_try(
        p->a.driver, mr_request(p->a.owner, &mr, 256 << 20, 0, 0), NULL));
    expect_warning(&p->a, "vm.max_map_count");
    mr_new(p->a.owner, 1 << 20, 0, 0);
}

/* The tests run without CAP_IPC_LOCK, so that the limit counts. */
TEST_ON(ON_RXE | NEEDS_LAB, region_past_the_locked_memory_limit_names_it)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    struct rlimit before, low;
    Mr mr;

    g_assert_no_errno(getrlimit(RLIMIT_MEMLOCK, &before));
    low = (struct rlimit){ 1 << 20, before.rlim_max };
    g_assert_no_errno(setrlimit(RLIMIT_MEMLOCK, &low));
    g_assert_false(driver_try(
        p->a.driver, mr_request(p->a.owner, &mr, 2 << 20, 0, 0), NULL));
    g_assert_no_errno(setrlimit(RLIMIT_MEMLOCK, &before));
    expect_warning(&p->a, "(ulimit -l) is 1024 KiB");
    expect_stat(&p->a, "live_mrs", 1);
}

VERBS_TEST(region_that_is_not_ram_is_refused)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Mr mr;
    PvrdmaRequest request = mr_request(p->a.owner, &mr, 8, 0, ALL_RIGHTS);
    uint64_t *tables = sim_ram(p->a.node, mr.pages.directory);

    *(uint64_t *)sim_ram(p->a.node, tables[0]) = SIM_NOT_RAM;
    g_assert_false(driver_try(p->a.driver, request, NULL));
    expect_stat(&p->a, "bad_dma", 1);
}

TEST_ON(ON_VERBS | NEEDS_LAB, unusable_addresses_fail_only_their_work)
{
    static const struct {
        uint8_t host;
        const char *warning;
    } cases[] = {
        { 50, "192.0.2.50 is not a GID" },
        { 2, "192.0.2.2: the host had it first" },
        { 200, "192.0.2.200: it is outside gid-prefixes=" },
    };
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });

    end_connect(&p->a, PVRDMA_TYPE_RC, PVRDMA_STATE_INIT);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        PvrdmaQpAttr attr = p->a.attr;

        bind_ipv4(&p->a, 10 + i, cases[i].host);
        attr.qp_state = PVRDMA_STATE_RTR;
        attr.ah_attr.grh.sgid_index = 10 + i;
        g_assert_false(qp_modify(p->a.qp, RC_RTR_MASK, attr));
        expect_warning(&p->a, cases[i].warning);
    }
    /* Management hears only of addresses that the guest may have. */
    g_assert_cmpint(p->a.node->announced_gids, ==, 3);
    pair_connect(p);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    reg_write(p->a.node, PVRDMA_REGISTER_CONTROL, PVRDMA_CONTROL_RESET);
    g_assert_cmpint(p->a.node->announced_gids, ==, 0);
}

/* As when the operator adds the address by hand, before the guest boots. */
TEST_ON(ON_VERBS | NEEDS_LAB, address_that_the_host_had_is_warned_of_at_once)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    bind_ipv4(&p->a, 10, 2);
    expect_warning(&p->a, "192.0.2.2: the host had it first");
    expect_warning(&p->a, "gid-prefixes=192.0.2.2");
}

static void start_connecting_to_nobody(End *end)
{
    PvrdmaRequest request = { .cmd = PVRDMA_COMMAND_MODIFY_QP };

    end_connect(end, PVRDMA_TYPE_RC, PVRDMA_STATE_INIT);
    end->attr.qp_state = PVRDMA_STATE_RTR;
    end->attr.ah_attr.grh.dgid[15] = ABSENT_HOST;
    request.modify_qp.qp_handle = end->qp->handle;
    request.modify_qp.attr_mask = RC_RTR_MASK;
    request.modify_qp.attrs = end->attr;
    g_assert_true(driver_start(end->driver, request));
}

/* The host waits a second for ARP; a WRITE takes a thousandth of that. */
TEST_ON(ON_VERBS | NEEDS_LAB, waiting_command_stalls_no_other_qp)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Pair *lost;

    p->setup.unconnected = true;
    lost = pair_branch(p);
    start_connecting_to_nobody(&lost->a);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpuint(p->a.node->vectors[PVRDMA_VECTOR_RESPONSE], ==, 0);
    g_assert_false(driver_finish(p->a.driver, PVRDMA_COMMAND_MODIFY_QP, NULL));
    expect_warning(&p->a, "connect a QP to 192.0.2.99");
}

TEST_ON(ON_VERBS | NEEDS_LAB, abandoned_command_does_not_answer_the_next)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });

    start_connecting_to_nobody(&p->a);
    g_assert_cmpuint(qp_query(p->a.qp).qp_state, ==, PVRDMA_STATE_INIT);
}

static void send_with_traffic_class(Pair *p, uint8_t traffic_class)
{
    PvrdmaSendWqe wqe = datagram_to(&p->b, GID_IPV4);

    wqe.wr.ud.av.sl_tclass_flowlabel = traffic_class << PVRDMA_AV_CLASS_SHIFT;
    post_recv(&p->b, traffic_class, 100);
    post(&p->a, wqe, 1);
}

static void expect_traffic_class(Pair *p, uint8_t traffic_class)
{
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 21, &traffic_class, 1);
}

TEST_ON(ON_VERBS | NEEDS_IPV4, handle_cache_evicts_the_least_recently_used)
{
    static const uint8_t classes[] = { 4, 8, 4, 12, 4, 8 };
    PvrdmaConfig config = sim_default_config();
    g_autoptr(Pair) p = NULL;

    config.max_ah = 2;
    p = pair_new((Setup){ .type = PVRDMA_TYPE_UD, .config = &config });
    for (size_t i = 0; i < G_N_ELEMENTS(classes); i++) {
        send_with_traffic_class(p, classes[i]);
        expect_traffic_class(p, classes[i]);
    }
    expect_stat(&p->a, "ah_cache_hits", 2);
    expect_stat(&p->a, "ah_cache_misses", 4);
    expect_stat(&p->a, "ah_cache_evictions", 2);
}

VERBS_TEST(handle_in_flight_is_not_evicted)
{
    PvrdmaConfig config = sim_default_config();
    g_autoptr(Pair) p = NULL;
    Pair *other;

    config.max_ah = 1;
    p = pair_new((Setup){ .type = PVRDMA_TYPE_UD, .config = &config });
    other = pair_branch(p);
    for (int i = 1; i <= 40; i++) {
        send_with_traffic_class(i % 2 ? p : other, 4 * i);
    }
    expect_stat(&p->a, "ah_cache_misses", 1);
    for (int i = 1; i <= 40; i++) {
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    }
    expect_stat(&p->a, "ah_cache_evictions", 39);
}

TEST_ON(ON_VERBS | NEEDS_LAB, unreachable_destination_stalls_only_its_qp)
{
    g_autoptr(Pair) p = pair_new((Setup){ .type = PVRDMA_TYPE_UD });
    Pair *other = pair_branch(p);
    PvrdmaSendWqe wqe = datagram_to(&p->b, GID_IPV4);

    wqe.wr.ud.av.dgid[15] = ABSENT_HOST - 1;
    post(&p->a, wqe, 1);
    post(&p->a, wqe, 1);
    send_with_traffic_class(other, 64);
    g_assert_cmpuint(expect_cqe(p->a.send_cq, 0).qp, ==, other->a.qp->handle);
    for (int i = 0; i < 2; i++) {
        g_assert_cmpuint(expect_cqe(p->a.send_cq, 0).qp, ==, p->a.qp->handle);
    }
    expect_stat(&p->a, "tx_drop_unreachable", 2);
    /* The device is freed while a worker waits for ARP. */
    wqe.wr.ud.av.dgid[15]--;
    post(&p->a, wqe, 1);
}

VERBS_TEST(completions_come_without_polling)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    /* The guest polled for the first, so the second finds the CQ unarmed. */
    for (int i = 0; i < 3; i++) {
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
        expect_soon(p->sim, ring_count(&p->a.send_cq->ring));
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        expect_no_cqe(p->a.send_cq);
    }
    expect_soon(p->sim, p->a.node->timer == RDMA_NEVER);
}

VERBS_TEST(reset_ends_the_adapters_access)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });
    uint8_t *before = end_randomise(&p->b);

    p->a.attr.retry_cnt = 1;
    p->a.attr.timeout = 10;
    pair_connect(p);
    reg_write(p->b.node, PVRDMA_REGISTER_CONTROL, PVRDMA_CONTROL_RESET);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1000);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_RETRY_EXC_ERR);
    expect_bytes(p->b.mr, 0, before, END_BYTES);
}

/*
 * The driver does not wait if a signal is pending, and the iSER target's thread
 * has one when it drains its QP.
 */
CONFORMANCE(teardown_is_answered_before_the_write_returns)
{
    static const uint32_t states[] = { PVRDMA_STATE_ERR, PVRDMA_STATE_RESET };
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
        PvrdmaRequest request = {
            .cmd = PVRDMA_COMMAND_MODIFY_QP,
            .modify_qp = { p->a.qp->handle,
                           PVRDMA_MASK_STATE,
                           { .qp_state = states[i] } },
        };

        g_assert_true(driver_start(p->a.driver, request));
        g_assert_cmpuint(p->a.node->vectors[PVRDMA_VECTOR_RESPONSE], ==, 1);
        g_assert_true(driver_finish(p->a.driver, request.cmd, NULL));
        expect_state(&p->a, states[i]);
    }
}
