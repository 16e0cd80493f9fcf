/*
 * Commands: what they refuse, and the lives of their objects.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "commands"
#define NO_HANDLE 0xdeadbeef

/* The request, with one field changed, must fail and be counted. */
#define expect_refusal(end, good, field, value) \
    do { \
        PvrdmaRequest bad_ = (good); \
        uint64_t before_ = sim_stat((end)->node, "bad_commands"); \
\
        bad_.field = (value); \
        g_assert_false(driver_try((end)->driver, bad_, NULL)); \
        expect_stat(end, "bad_commands", before_ + 1); \
    } while (0)

CONFORMANCE(unknown_commands_and_handles)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    PvrdmaRequest garbage;

    memset(&garbage, 0xde, sizeof(garbage));
    for (uint32_t command = 0; command < 23; command++) {
        expect_refusal(&p->a, garbage, cmd, command);
    }
    expect_refusal(&p->a, garbage, cmd, UINT32_MAX);
    g_assert_false(driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_UC, 0));
}

CONFORMANCE(pkeys_and_gids)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });
    PvrdmaRequest pkey = { .cmd = PVRDMA_COMMAND_QUERY_PKEY,
                           .query = { 1, 0 } };
    PvrdmaRequest bind = {
        .cmd = PVRDMA_COMMAND_CREATE_BIND,
        .create_bind = { .index = 127, .new_gid = { 0xfe }, .gid_type = 2 }
    };
    PvrdmaRequest unbind = { .cmd = PVRDMA_COMMAND_DESTROY_BIND };

    g_assert_cmphex(driver_run(p->a.driver, pkey).pkey, ==, 0xffff);
    expect_refusal(&p->a, pkey, query.index, 1);
    expect_refusal(&p->a, bind, create_bind.index, 128);
    expect_refusal(&p->a, bind, create_bind.gid_type, 1);
    expect_refusal(&p->a, bind, create_bind.new_gid[0], 0);
    driver_run(p->a.driver, bind);

    driver_run(p->a.driver, unbind);
    end_connect(&p->a, PVRDMA_TYPE_RC, PVRDMA_STATE_INIT);
    p->a.attr.qp_state = PVRDMA_STATE_RTR;
    g_assert_false(qp_modify(p->a.qp, RC_RTR_MASK, p->a.attr));
}

CONFORMANCE(bad_contexts)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    PvrdmaRequest good = { .cmd = PVRDMA_COMMAND_CREATE_UC };

    expect_refusal(&p->a, good, doorbell_frame, DRIVER_DOORBELL_FRAME - 1);
    expect_refusal(&p->a, good, doorbell_frame, DRIVER_DOORBELL_FRAME);
    expect_refusal(&p->a, good, doorbell_frame, DRIVER_DOORBELL_FRAME + 1024);
}

CONFORMANCE(bad_regions)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Mr mr;
    PvrdmaRequest good =
        mr_request(p->a.owner, &mr, 513 * 4096ULL - 1, 1, ALL_RIGHTS);
    uint64_t *tables = sim_ram(p->a.node, mr.pages.directory);
    uint64_t *last_page = sim_ram(p->a.node, tables[1]);

    expect_refusal(&p->a, good, create_mr.pd_handle, NO_HANDLE);
    expect_refusal(&p->a, good, create_mr.length, 0);
    expect_refusal(&p->a, good, create_mr.length, mr.length + 1);
    expect_refusal(&p->a, good, create_mr.length, (1 << 30) + 1);
    expect_refusal(&p->a, good, create_mr.length, UINT64_MAX);
    expect_refusal(&p->a, good, create_mr.start, UINT64_MAX - 4094);
    expect_refusal(&p->a, good, create_mr.nchunks, 512);
    expect_refusal(&p->a, good, create_mr.nchunks, UINT32_MAX);
    expect_refusal(&p->a, good, create_mr.pdir_dma, SIM_NOT_RAM);
    expect_refusal(&p->a, good, create_mr.access_flags,
                   PVRDMA_RIGHT_REMOTE_WRITE);
    expect_refusal(&p->a, good, create_mr.flags, 3);
    ++*last_page;
    g_assert_false(driver_try(p->a.driver, good, NULL));
    --*last_page;
    expect_stat(&p->a, "live_mrs", 1);
    good.create_mr.access_flags |= 1 << 7 | 1 << 20; /* hints */
    driver_run(p->a.driver, good);

    good.create_mr.access_flags = PVRDMA_RIGHT_LOCAL_WRITE;
    good.create_mr.nchunks = 1;
    expect_refusal(&p->a, good, create_mr.flags, PVRDMA_REGION_DMA);
    expect_refusal(&p->a, good, create_mr.flags, PVRDMA_REGION_FAST_REG);
    good.create_mr.pd_handle = owner_kernel(p->a.driver).pd;
    good.create_mr.flags = PVRDMA_REGION_FAST_REG;
    expect_refusal(&p->a, good, create_mr.nchunks, 129);
    good.create_mr.flags = PVRDMA_REGION_DMA;
    expect_refusal(&p->a, good, create_mr.access_flags, ALL_RIGHTS);
}

CONFORMANCE(bad_cqs_and_srqs)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    uint32_t deepest = p->a.driver->shared->caps.max_cqe;
    Queue queue;
    PvrdmaRequest good = cq_request(p->a.owner, &queue, 128);

    expect_refusal(&p->a, good, create_cq.ctx_handle, 9);
    expect_refusal(&p->a, good, create_cq.cqe, 0);
    expect_refusal(&p->a, good, create_cq.cqe, 127);
    expect_refusal(&p->a, good, create_cq.cqe, 256);
    expect_refusal(&p->a, good, create_cq.cqe, 1U << 31);
    expect_refusal(&p->a, good, create_cq.nchunks, 0);
    expect_refusal(&p->a, good, create_cq.nchunks, 2);
    expect_refusal(&p->a, good, create_cq.nchunks, 262145);
    expect_refusal(&p->a, good, create_cq.pdir_dma, SIM_NOT_RAM);
    driver_run(p->a.driver, good);
    cq_new(p->a.owner, deepest);
    g_assert_false(driver_try(
        p->a.driver, cq_request(p->a.owner, &queue, 2 * deepest), NULL));

    good = srq_request(p->a.owner, &queue, 128, 1);
    expect_refusal(&p->a, good, create_srq.attrs.max_wr, 100);
    expect_refusal(&p->a, good, create_srq.attrs.max_sge, 2);
    expect_refusal(&p->a, good, create_srq.attrs.max_sge, UINT32_MAX);
    expect_refusal(&p->a, good, create_srq.srq_type, 1);
    g_assert_cmpint(driver_try(p->a.driver, good, NULL), ==,
                    running(WITH_SRQS));
}

CONFORMANCE(bad_qps)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    QpShape shape = { PVRDMA_TYPE_RC, 64,           3,   false,
                      p->a.send_cq,   p->a.recv_cq, NULL };
    Queue *foreign = cq_new(owner_process(p->a.driver), 1);
    Qp qp;
    PvrdmaRequest good = qp_request(p->a.owner, &qp, shape);

    expect_refusal(&p->a, good, create_qp.qp_type, 3);
    expect_refusal(&p->a, good, create_qp.qp_type, PVRDMA_TYPE_GSI);
    expect_refusal(&p->a, good, create_qp.send_cq_handle, NO_HANDLE);
    expect_refusal(&p->a, good, create_qp.recv_cq_handle, foreign->handle);
    expect_refusal(&p->a, good, create_qp.is_srq, true);
    expect_refusal(&p->a, good, create_qp.cap.max_send_wr, 0);
    expect_refusal(&p->a, good, create_qp.cap.max_send_wr, 128);
    expect_refusal(&p->a, good, create_qp.cap.max_recv_wr, 63);
    expect_refusal(&p->a, good, create_qp.cap.max_send_sge, 4);
    expect_refusal(&p->a, good, create_qp.cap.max_recv_sge, 4);
    expect_refusal(&p->a, good, create_qp.send_chunks, UINT16_MAX);
    expect_refusal(&p->a, good, create_qp.total_chunks, 3);
    expect_stat(&p->a, "live_qps", 1);
    driver_run(p->a.driver, good);

    shape.max_sge = 17;
    g_assert_false(
        driver_try(p->a.driver, qp_request(p->a.owner, &qp, shape), NULL));
    shape.max_sge = 1;
    shape.depth = 32768;
    g_assert_false(
        driver_try(p->a.driver, qp_request(p->a.owner, &qp, shape), NULL));
}

CONFORMANCE(bad_qp_attributes)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });
    PvrdmaRequest good = { .cmd = PVRDMA_COMMAND_MODIFY_QP,
                           .modify_qp = { p->a.qp->handle, RC_INIT_MASK,
                                          p->a.attr } };

    good.modify_qp.attrs.qp_state = PVRDMA_STATE_INIT;
    expect_refusal(&p->a, good, modify_qp.attrs.qp_state, PVRDMA_STATE_RTS);
    expect_refusal(&p->a, good, modify_qp.attrs.qp_state, 7);
    expect_refusal(&p->a, good, modify_qp.attrs.port_num, 2);
    expect_refusal(&p->a, good, modify_qp.attrs.pkey_index, 1);
    expect_refusal(&p->a, good, modify_qp.attr_mask, PVRDMA_MASK_STATE);
    expect_refusal(&p->a, good, modify_qp.attr_mask,
                   RC_INIT_MASK | PVRDMA_MASK_QKEY);
    expect_refusal(&p->a, good, modify_qp.attr_mask, RC_INIT_MASK | 1 << 14);
    driver_run(p->a.driver, good);

    good.modify_qp.attr_mask = RC_RTR_MASK;
    good.modify_qp.attrs.qp_state = PVRDMA_STATE_RTR;
    expect_refusal(&p->a, good, modify_qp.attrs.path_mtu, 0);
    expect_refusal(&p->a, good, modify_qp.attrs.path_mtu, 6);
    expect_refusal(&p->a, good, modify_qp.attrs.dest_qp_num, 1 << 24);
    expect_refusal(&p->a, good, modify_qp.attrs.min_rnr_timer, 32);
    expect_refusal(&p->a, good, modify_qp.attrs.max_dest_rd_atomic, 129);
    if (running(WITH_BOTH_FAMILIES)) {
        expect_refusal(&p->a, good, modify_qp.attrs.ah_attr.grh.sgid_index,
                       GID_IPV6);
    }
    expect_refusal(&p->a, good, modify_qp.attrs.ah_attr.grh.sgid_index, 255);
    expect_state(&p->a, PVRDMA_STATE_INIT);
    driver_run(p->a.driver, good);

    good.modify_qp.attr_mask = RC_RTS_MASK;
    good.modify_qp.attrs.qp_state = PVRDMA_STATE_RTS;
    expect_refusal(&p->a, good, modify_qp.attrs.timeout, 32);
    expect_refusal(&p->a, good, modify_qp.attrs.retry_cnt, 8);
    expect_refusal(&p->a, good, modify_qp.attrs.rnr_retry, 8);
    expect_refusal(&p->a, good, modify_qp.attrs.max_rd_atomic, 129);
    driver_run(p->a.driver, good);
}

CONFORMANCE(query_qp_returns_what_was_set)
{
    g_autoptr(Pair) p = pair_new((Setup){ .psn = 77, .gid = GID_IPV6 });
    PvrdmaQpAttr found = qp_query(p->a.qp), set = p->a.attr;

    set.cur_qp_state = PVRDMA_STATE_RTS;
    set.qkey = 0;
    set.cap = (PvrdmaQpCap){ END_DEPTH, END_DEPTH, p->setup.max_sge,
                             p->setup.max_sge, 0 };
    set.ah_attr.ah_flags = set.ah_attr.port_num = 1;
    g_assert_cmpmem(&found, sizeof(found), &set, sizeof(set));
}

CONFORMANCE(freed_handles_come_back_last)
{
    PvrdmaConfig config = sim_default_config();
    g_autoptr(Pair) p = NULL;
    static const uint32_t order[] = { 2, 3, 4, 2, 3, 4, 2 };

    config.max_cq = 5;
    p = pair_new((Setup){ .config = &config });
    for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
        g_assert_cmpuint(cq_new(p->a.owner, 1)->handle, ==, order[i]);
        g_assert_true(
            driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_CQ, order[i]));
    }
}

/* Work that grew as the square of these counts would hang the guest. */
NETDEV_TEST(crowded_context_goes_at_once)
{
    g_autoptr(Pair) p = pair_new((Setup){ .depth = 1, .cq_depth = 65536 });
    QpShape shape = { PVRDMA_TYPE_RC, 1,   1, false, p->a.send_cq,
                      p->a.recv_cq,   NULL };
    PvrdmaRequest new_pd = { .cmd = PVRDMA_COMMAND_CREATE_PD,
                             .handle = p->a.owner.context };
    Qp qp;
    PvrdmaRequest new_qp = qp_request(p->a.owner, &qp, shape);

    for (int i = 0; i < 30000; i++) {
        new_qp.create_qp.pd_handle = driver_run(p->a.driver, new_pd).handle;
        qp.handle =
            driver_run(p->a.driver, with_new_directory(p->a.node, new_qp))
                .create_qp.qp_handle;
    }
    g_assert_true(qp_move(&qp, PVRDMA_STATE_ERR));
    for (int i = 0; i < 2 * 65536; i++) {
        qp_post_recv(&qp, i, 0, NULL);
    }
    expect_stat(&p->a, "completions_backlogged", 65536);
    g_assert_true(driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_UC,
                                 p->a.owner.context));
    expect_stat(&p->a, "live_qps", 0);
}

TEST_ON(WITH_SRQS, orphans_go_with_their_parents)
{
    g_autoptr(Pair) p = pair_new((Setup){ .srq = true, .loopback = true });
    Driver *driver = p->a.driver;

    g_assert_true(driver_destroy(driver, PVRDMA_COMMAND_DESTROY_CQ,
                                 p->a.recv_cq->handle));
    expect_stat(&p->a, "live_qps", 1);
    g_assert_true(driver_destroy(driver, PVRDMA_COMMAND_DESTROY_SRQ,
                                 p->b.qp->srq->handle));
    expect_stat(&p->a, "live_qps", 0);
    g_assert_true(
        driver_destroy(driver, PVRDMA_COMMAND_DESTROY_PD, p->a.owner.pd));
    expect_stat(&p->a, "live_srqs", 0);
    expect_stat(&p->a, "live_mrs", 1);
    expect_cause(&p->a, "a signal interrupted its wait");
    g_assert_true(
        driver_destroy(driver, PVRDMA_COMMAND_DESTROY_UC, p->b.owner.context));
    expect_stat(&p->a, "live_mrs", 0);
    expect_stat(&p->a, "live_cqs", 1);
    /* The guest forgot this context, and gives its page to a new one. */
    driver->contexts = 0;
    owner_process(driver);
    expect_stat(&p->a, "live_cqs", 0);
}

static uint64_t live_objects(const End *end)
{
    return sim_stat(end->node, "live_mrs") + sim_stat(end->node, "live_cqs") +
           sim_stat(end->node, "live_srqs") + sim_stat(end->node, "live_qps");
}

/* A signal has ended the driver's wait, and it has freed the pages. */
TEST_ON(WITH_SRQS, orphan_goes_when_its_directory_is_used_again)
{
    for (Creation kind = CREATE_MR; kind < CREATION_COUNT; kind++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        PvrdmaRequest request = creation(&p->a, kind);
        uint64_t before = live_objects(&p->a);

        for (int i = 0; i < 3; i++) {
            driver_run(p->a.driver, request);
            g_assert_cmpuint(live_objects(&p->a), ==, before + 1);
        }
        expect_cause(&p->a, "a signal interrupted its wait");
        expect_usable(p);
    }
}

SHM_TEST(orphan_goes_when_its_directory_is_overwritten)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    const Mr *gone = mr_new(p->a.owner, 1, 0, 0), *orphan;
    uint64_t before;

    /* Another region now has its handle, and must stay. */
    driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_MR, gone->handle);
    mr_new(p->a.owner, 1, 0, 0);
    before = live_objects(&p->a);
    orphan = mr_new(p->a.owner, 1, 0, 0);
    memset(sim_ram(p->a.node, gone->pages.directory), 0, 8);
    memset(sim_ram(p->a.node, orphan->pages.directory), 0, 8);
    driver_run(p->a.driver, creation(&p->a, CREATE_PD));
    g_assert_cmpuint(live_objects(&p->a), ==, before);
    expect_usable(p);
}
