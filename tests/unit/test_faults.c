/*
 * Each access to guest memory, allocation and call to a backend fails in turn.
 * Nothing may leak, and the device must stay usable.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "failing_calls.h"
#include "fixture.h"

#define TEST_GROUP "faults"

/* Returns whether the fault was reached. */
static bool disarm(SimNode *node)
{
    bool reached = node->dma_accesses >= node->failing_access;

    node->failing_access = 0;
    return reached;
}

NETDEV_TEST(mappings_during_creates)
{
    for (Creation kind = 0; kind < CREATION_COUNT; kind++) {
        for (uint64_t nth = 1, reached = true; reached; nth++) {
            g_autoptr(Pair) p = pair_new((Setup){ 0 });
            PvrdmaRequest request = creation(&p->a, kind);
            uint64_t reserved = sim_stat(p->a.node, "live_reserved_bytes");
            bool made;

            p->a.node->failing_access = p->a.node->dma_accesses + nth;
            made = driver_try(p->a.driver, request, NULL);
            reached = disarm(p->a.node);
            g_assert_cmpint(made, ==, !reached);
            g_assert_cmpint(sim_stat(p->a.node, "live_reserved_bytes") >
                                reserved,
                            ==, made);
            expect_usable(p);
        }
    }
}

NETDEV_TEST(mappings_during_activation)
{
    for (uint64_t nth = 1, reached = true; reached; nth++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        bool active;

        driver_prepare(p->a.node, PVRDMA_ABI_VERSION);
        p->a.node->failing_access = p->a.node->dma_accesses + nth;
        active = driver_activate(p->a.driver);
        reached = disarm(p->a.node);
        g_assert_cmpint(active, ==, !reached);
        end_init(&p->a, driver_probe(p->a.node, PVRDMA_ABI_VERSION), &p->setup);
        expect_usable(p);
    }
}

static bool transfer_with_fault(uint32_t opcode, int side, uint64_t nth)
{
    g_autoptr(Pair) p = pair_new((Setup){ .srq = nth % 2 });
    SimNode *node = &p->sim->nodes[side];
    bool atomic = opcode >= PVRDMA_WQE_ATOMIC_CMP_AND_SWP, reached;

    post_recv(&p->b, 1, 5000);
    node->failing_access = node->dma_accesses + nth;
    post(&p->a, wqe_to(&p->b, opcode), atomic ? 8 : 5000);
    sim_run_for(p->sim, 5000 * SIM_MS);
    reached = disarm(node);
    /* A fault is never passed over in silence. */
    g_assert_cmpint(sim_stat(node, "qp_failures") > 0, ==, reached);
    expect_usable(p);
    return reached;
}

TEST(mappings_during_transfers)
{
    for (uint32_t opcode = 0; opcode <= PVRDMA_WQE_ATOMIC_FETCH_AND_ADD;
         opcode++) {
        for (int side = 0; side < 2; side++) {
            uint64_t nth = 1;

            while (transfer_with_fault(opcode, side, nth)) {
                nth++;
            }
            g_assert_cmpuint(nth, >, 1);
        }
    }
}

#define REFUSAL(kind, Type) \
    static int refuse_##kind(RdmaBackend *backend G_GNUC_UNUSED, \
                             struct Type *object G_GNUC_UNUSED) \
    { \
        return ENOMEM; \
    }
REFUSAL(pd, RdmaPd)
REFUSAL(mr, RdmaMr)
REFUSAL(cq, RdmaCq)
REFUSAL(srq, RdmaSrq)
REFUSAL(qp, RdmaQp)

NETDEV_TEST(backend_refuses_creates)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    RdmaBackend *backend = sim_device(p->a.node)->backend;
    const RdmaBackendOps *real = backend->ops;
    RdmaBackendOps refusing = *real;
    uint64_t reserved = sim_stat(p->a.node, "live_reserved_bytes");

    refusing.create_pd = refuse_pd;
    refusing.create_mr = refuse_mr;
    refusing.create_cq = refuse_cq;
    refusing.create_srq = refuse_srq;
    refusing.create_qp = refuse_qp;
    backend->ops = &refusing;
    for (Creation kind = 0; kind < CREATION_COUNT; kind++) {
        g_assert_false(driver_try(p->a.driver, creation(&p->a, kind), NULL));
    }
    backend->ops = real;
    expect_stat(&p->a, "live_reserved_bytes", reserved);
    expect_usable(p);
}

/*
 * `work` says whether it succeeded. Returns the number of calls that it makes.
 */
static int fail_each_call(Setup setup, bool (*work)(Pair *p, int arg), int arg)
{
    int nth = 1;

    for (bool reached = true; reached; nth++) {
        g_autoptr(Pair) p = pair_new(setup);
        bool done;

        g_test_message("work %d, call %d", arg, nth);
        fail_call(nth);
        done = work(p, arg);
        reached = call_failed();
        g_assert_true(done || reached);
        if (!done) {
            g_assert_cmpuint(
                p->a.node->warnings->len + p->b.node->warnings->len, >, 0);
        }
        p->setup = (Setup){ .type = PVRDMA_TYPE_RC,
                            .mtu = 1024,
                            .depth = 1,
                            .cq_depth = 1,
                            .max_sge = 1 };
        end_init(&p->a, p->a.driver, &p->setup);
        end_init(&p->b, p->b.driver, &p->setup);
        expect_usable(p);
    }
    return nth - 2;
}

static bool create(Pair *p, int kind)
{
    uint64_t reserved = sim_stat(p->a.node, "live_reserved_bytes");
    PvrdmaRequest fast = { .cmd = PVRDMA_COMMAND_CREATE_MR,
                           .create_mr = { .pd_handle = p->a.owner.pd,
                                          .flags = PVRDMA_REGION_FAST_REG,
                                          .nchunks = 1 } };
    bool made =
        driver_try(p->a.driver,
                   kind < CREATION_COUNT ? creation(&p->a, kind) : fast, NULL);

    g_assert_cmpint(sim_stat(p->a.node, "live_reserved_bytes") > reserved, ==,
                    made);
    return made;
}

CONFORMANCE(calls_during_creates)
{
    for (int kind = 0; kind <= CREATION_COUNT; kind++) {
        if (running(kind == CREATE_SRQ     ? WITH_SRQS :
                    kind == CREATION_COUNT ? WITH_FAST_REG :
                                             ON_ALL)) {
            g_assert_cmpint(
                fail_each_call((Setup){ .kernel = true }, create, kind), >, 0);
        }
    }
}

NETDEV_TEST(calls_during_activation)
{
    for (int nth = 1, reached = true; reached; nth++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        Driver *driver = driver_prepare(p->a.node, PVRDMA_ABI_VERSION);
        PvrdmaRequest context = { .cmd = PVRDMA_COMMAND_CREATE_UC,
                                  .doorbell_frame = DRIVER_DOORBELL_FRAME + 1 };
        bool done;

        reg_write(p->a.node, PVRDMA_REGISTER_MASK, 0);
        fail_call(nth);
        done = driver_activate(driver) && driver_try(driver, context, NULL);
        reached = call_failed();
        g_assert_cmpint(done, ==, !reached);
        expect_stat(&p->a, "allocation_failures", reached);
        end_init(&p->a, driver_probe(p->a.node, PVRDMA_ABI_VERSION), &p->setup);
        expect_usable(p);
    }
}

static bool change_states(Pair *p, int unused G_GNUC_UNUSED)
{
    static const uint32_t masks[] = { PVRDMA_MASK_STATE, RC_INIT_MASK,
                                      RC_RTR_MASK, RC_RTS_MASK };
    bool done = true;

    for (uint32_t state = 0; state < G_N_ELEMENTS(masks) && done; state++) {
        p->a.attr.qp_state = state;
        done = qp_modify(p->a.qp, masks[state], p->a.attr);
    }
    return done && qp_query(p->a.qp).qp_state == PVRDMA_STATE_RTS;
}

VERBS_TEST(calls_during_state_changes)
{
    g_assert_cmpint(fail_each_call((Setup){ 0 }, change_states, 0), >=, 5);
}

static bool anything_failed(Pair *p)
{
    static const char *const names[] = { "qp_failures", "cq_failures",
                                         "tx_drop_unreachable" };
    uint64_t count = 0;

    for (size_t i = 0; i < 2 * G_N_ELEMENTS(names); i++) {
        count += sim_stat(&p->sim->nodes[i % 2], names[i / 2]);
    }
    return count;
}

/* Without polling, so that nothing but the device's own work brings them. */
static bool await_completions(Pair *p, uint64_t count)
{
    sim_settle(p->sim);
    expect_soon(p->sim, anything_failed(p) ||
                            sim_stat(p->a.node, "completions") +
                                    sim_stat(p->b.node, "completions") ==
                                count);
    return !anything_failed(p);
}

static bool transfer(Pair *p, int rounds)
{
    bool rc = p->setup.type == PVRDMA_TYPE_RC, done = true;

    for (int round = 1; round <= rounds && done; round++) {
        post_recv(&p->b, 1, 100);
        post(&p->a,
             rc ? wqe_to(&p->b, PVRDMA_WQE_SEND) : datagram_to(&p->b, GID_IPV4),
             8);
        if (rc) {
            post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), 8);
        }
        done = await_completions(p, (uint64_t)round * (2 + rc));
    }
    return done;
}

static bool transfer_in_kernel(Pair *p, int unused G_GNUC_UNUSED)
{
    int nth = fail_call(0);
    Mr fast = fast_mr(&p->a);
    PvrdmaSge sge = { fast.pages.addr[0], 8, dma_key(&p->a) };

    fail_call(nth);
    qp_post_send(p->a.qp, registration(&fast), NULL);
    qp_post_send(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), &sge);
    return await_completions(p, 1);
}

CONFORMANCE(calls_during_transfers)
{
    int calls = fail_each_call((Setup){ .cq_depth = 1 }, transfer, 2) +
                fail_each_call((Setup){ .type = PVRDMA_TYPE_UD }, transfer, 1);

    if (running(WITH_SRQS)) {
        calls += fail_each_call((Setup){ .srq = true }, transfer, 1);
    }
    if (running(WITH_FAST_REG)) {
        calls +=
            fail_each_call((Setup){ .kernel = true }, transfer_in_kernel, 0);
    }
    g_assert_cmpint(calls, >=, SOFT_OR_VERBS(6, 20));
}
