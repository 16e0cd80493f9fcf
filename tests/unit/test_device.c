/*
 * Registers, probing, reset, the port and limits.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"
#include "hw/rdma/soft/soft_backend.h"

#define TEST_GROUP "device"

static PvrdmaPortAttr query_port(Driver *driver)
{
    PvrdmaRequest request = { .cmd = PVRDMA_COMMAND_QUERY_PORT,
                              .query = { 1, 0 } };

    return driver_run(driver, request).port;
}

TEST(default_caps)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    const PvrdmaCaps *caps = &p->b.driver->shared->caps;
    const uint8_t guid[] = { 0x50, 0x54, 0, 0xff, 0xfe, 0, 0, 2 };

    g_assert_cmpmem(caps->node_guid, 8, guid, 8);
    g_assert_cmpuint(MIN(caps->max_qp, caps->max_cq), >, 16384);
    g_assert_cmpuint(caps->max_qp, <=, 65535);
    g_assert_cmpuint(caps->max_mr, >=, 65536);
    g_assert_cmpuint(caps->max_uar, ==, 1024);
    g_assert_cmpuint(caps->max_qp_wr, ==, 16384);
    g_assert_cmpuint(caps->max_sge, ==, 16);
    g_assert_cmpuint(MIN(caps->max_qp_rd_atom, caps->max_qp_init_rd_atom), ==,
                     128);
    g_assert_cmpuint(caps->max_mr_size, ==, 1 << 30);
    g_assert_cmpuint(caps->bmme_flags, ==, 7);
    g_assert_cmphex(reg_read(p->b.node, PVRDMA_REGISTER_MAC_LOW), ==, 0x5452);
    g_assert_cmphex(reg_read(p->b.node, PVRDMA_REGISTER_MAC_HIGH), ==, 0x200);
}

/* The same memory serves each object, as none of them is used. */
static uint32_t count_creations(Driver *driver, PvrdmaRequest request)
{
    uint32_t count = 0;

    while (
        driver_try(driver, with_new_directory(driver->node, request), NULL)) {
        count++;
    }
    return count;
}

NETDEV_TEST(default_limits_can_be_reached)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    const PvrdmaCaps *caps = &p->a.driver->shared->caps;
    QpShape shape = { PVRDMA_TYPE_RC, 1,   1, false, p->a.send_cq,
                      p->a.send_cq,   NULL };
    Driver *driver = p->a.driver;
    Owner owner = p->a.owner;
    Queue queue;
    Qp qp;
    Mr mr;

    /* Handle 0 is never used, 1 is QP1's, and the fixture has a QP. */
    g_assert_cmpuint(count_creations(driver, qp_request(owner, &qp, shape)), ==,
                     caps->max_qp - 3);
    g_assert_cmpuint(count_creations(driver, cq_request(owner, &queue, 1)), ==,
                     caps->max_cq - 2);
    g_assert_cmpuint(count_creations(driver, mr_request(owner, &mr, 1, 0, 0)),
                     ==, caps->max_mr - 1);
    g_assert_cmpuint(count_creations(driver, srq_request(owner, &queue, 1, 1)),
                     ==, caps->max_srq);
    while (driver->contexts < caps->max_uar - 1) {
        owner_process(driver);
    }
    g_assert_cmpuint(
        count_creations(driver,
                        (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_CREATE_PD }),
        ==, caps->max_pd - (caps->max_uar - 1));

    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), 100);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
}

NETDEV_TEST(limit_out_of_range)
{
    PvrdmaConfig config = sim_default_config();
    g_autofree char *error = NULL;

    config.max_qp = 65536;
    g_assert_null(pvrdma_new(&config,
                             rdma_soft_new((RdmaFabricConfig){ 0 }, NULL), NULL,
                             NULL, &error));
    g_assert_cmpstr(error, ==,
                    "dev-caps-max-qp=65536 is out of range: use 3 to 65535");
}

TEST(port_follows_the_link)
{
    static const uint32_t mtu_codes[][2] = {
        { 68, 1 },   { 1119, 2 }, { 1120, 3 },
        { 1500, 3 }, { 4191, 4 }, { 4192, 5 },
    };
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    for (size_t i = 0; i < G_N_ELEMENTS(mtu_codes); i++) {
        p->a.node->link.mtu = mtu_codes[i][0];
        g_assert_cmpuint(query_port(p->a.driver).active_mtu, ==,
                         mtu_codes[i][1]);
    }

    p->a.node->link.up = false;
    pvrdma_link_changed(p->a.node->pv, true);
    expect_event(p->a.driver, PVRDMA_ASYNC_PORT_ERR, 1);
    g_assert_cmpuint(query_port(p->a.driver).state, ==, PVRDMA_LINK_DOWN);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
    expect_stat(&p->a, "tx_drop_link_down", 1);

    p->a.node->link.up = true;
    pvrdma_link_changed(p->a.node->pv, true);
    reg_write(p->a.node, PVRDMA_REGISTER_CONTROL, PVRDMA_CONTROL_UNQUIESCE);
    g_assert_cmpuint(reg_read(p->a.node, PVRDMA_REGISTER_ERROR), ==, 0);
    expect_event(p->a.driver, PVRDMA_ASYNC_PORT_ACTIVE, 1);
    g_assert_cmpuint(query_port(p->a.driver).state, ==, PVRDMA_LINK_ACTIVE);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
}

TEST(nothing_before_activation)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Driver *driver = driver_prepare(p->a.node, PVRDMA_ABI_VERSION);
    uint64_t accesses = p->a.node->dma_accesses;

    g_assert_false(
        driver_try(driver, (PvrdmaRequest){ .query = { 1, 0 } }, NULL));
    reg_write(p->a.node, PVRDMA_REGISTER_CONTROL, PVRDMA_CONTROL_UNQUIESCE);
    g_assert_cmpuint(reg_read(p->a.node, PVRDMA_REGISTER_ERROR), !=, 0);
    pvrdma_link_changed(p->a.node->pv, true);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 1);
    sim_run_for(p->sim, SIM_MS);
    g_assert_cmpuint(p->a.node->dma_accesses, ==, accesses);
}

TEST(bad_shared_region)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Driver *driver = p->a.driver;

    driver_hand_over(driver, SIM_NOT_RAM);
    g_assert_false(driver_activate(driver));
    driver_hand_over(driver, UINT64_MAX - 8);
    g_assert_false(driver_activate(driver));
    g_assert_cmpuint(query_port(driver_probe(p->a.node, 20)).state, ==,
                     PVRDMA_LINK_ACTIVE);
}

TEST(reset_under_traffic_touches_no_memory)
{
    for (int loopback = 0; loopback < 2; loopback++) {
        g_autoptr(Pair) p =
            pair_new((Setup){ .loopback = loopback, .mtu = 256 });
        uint64_t accesses;

        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), END_BYTES);
        post(&p->b, wqe_to(&p->a, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
        accesses = p->a.node->dma_accesses;
        p->a.node->vectors[PVRDMA_VECTOR_CQ] = 1;
        reg_write(p->a.node, PVRDMA_REGISTER_CONTROL, PVRDMA_CONTROL_RESET);
        sim_run_for(p->sim, 10000 * SIM_MS);
        g_assert_cmpuint(p->a.node->dma_accesses, ==, accesses);
        g_assert_cmpuint(p->a.node->vectors[PVRDMA_VECTOR_CQ], ==, 0);
        expect_stat(&p->a, "live_qps", 0);
        expect_stat(&p->a, "live_contexts", 0);
    }
}

NETDEV_TEST(paused_device_touches_no_memory)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    uint64_t accesses = p->b.node->dma_accesses;

    pvrdma_set_vm_stopped(p->b.node->pv, true);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
    pvrdma_link_changed(p->b.node->pv, true);
    sim_run_for(p->sim, 10 * SIM_MS);
    g_assert_cmpuint(p->b.node->dma_accesses, ==, accesses);
    expect_stat(&p->b, "rx_drop_paused", 1);
    pvrdma_set_vm_stopped(p->b.node->pv, false);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_event(p->b.driver, PVRDMA_ASYNC_PORT_ACTIVE, 1);
}

TEST(interrupt_mask_and_cause)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    SimNode *node = p->a.node;

    g_assert_cmpuint(reg_read(node, PVRDMA_REGISTER_CAUSE), ==, 1);
    g_assert_cmpuint(reg_read(node, PVRDMA_REGISTER_CAUSE), ==, 0);
    reg_write(node, PVRDMA_REGISTER_MASK, UINT32_MAX);
    pvrdma_link_changed(node->pv, true);
    g_assert_cmpuint(node->vectors[PVRDMA_VECTOR_EVENT], ==, 0);
    reg_write(node, PVRDMA_REGISTER_MASK, 0);
    g_assert_cmpuint(node->vectors[PVRDMA_VECTOR_EVENT], ==, 1);
}

TEST(bad_bar_accesses)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Pvrdma *pv = p->a.node->pv;
    uint32_t send = PVRDMA_DOORBELL_QP_SEND | p->a.qp->handle;

    pvrdma_register_write(pv, PVRDMA_REGISTER_CONTROL, PVRDMA_CONTROL_RESET, 1);
    pvrdma_register_write(pv, PVRDMA_REGISTER_VERSION, 1, 4);
    pvrdma_register_write(pv, PVRDMA_REGISTER_CONTROL, 3, 4);
    g_assert_cmpuint(pvrdma_register_read(pv, 0, 8), ==, 0);
    g_assert_cmpuint(pvrdma_register_read(pv, 0xffc, 4), ==, 0);
    expect_stat(&p->a, "bad_registers", 5);

    qp_queue_send(p->a.qp, (PvrdmaSendWqe){ .send_flags = SIGNALLED }, NULL);
    g_assert_cmpuint(pvrdma_doorbell_read(pv, 0), ==, 0);
    pvrdma_doorbell_write(pv, RDMA_PAGE_BYTES, send, 2);
    doorbell(p->a.owner, 12, send);
    doorbell(p->a.owner, PVRDMA_DOORBELL_QP, send + 1);
    doorbell(p->a.owner, PVRDMA_DOORBELL_QP, send | 1 << 24);
    doorbell(p->a.owner, PVRDMA_DOORBELL_SRQ, PVRDMA_DOORBELL_SRQ_RECV);
    expect_stat(&p->a, "bad_doorbells", 6);
    expect_no_cqe(p->a.send_cq);
    doorbell(p->a.owner, PVRDMA_DOORBELL_QP, send);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
}
