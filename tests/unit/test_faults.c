/*
 * Each access to guest memory, and each call to the backend, fails in turn.
 * Nothing may leak, and the device must stay usable.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "faults"
#define KINDS 5

static PvrdmaRequest creation(const End *end, int kind)
{
    QpShape shape = { PVRDMA_TYPE_RC, 64,           1,   false,
                      end->send_cq,   end->recv_cq, NULL };
    Queue queue;
    Qp qp;
    Mr mr;

    switch (kind) {
    case 0:
        return (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_CREATE_PD };
    case 1:
        return mr_request(end->owner, &mr, 513 * 4096ULL, 0, 0);
    case 2:
        return cq_request(end->owner, &queue, 128);
    case 3:
        return srq_request(end->owner, &queue, 128, 1);
    default:
        return qp_request(end->owner, &qp, shape);
    }
}

/* Returns whether the fault was reached. */
static bool disarm(SimNode *node)
{
    bool reached = node->dma_accesses >= node->failing_access;

    node->failing_access = 0;
    return reached;
}

NETDEV_TEST(mappings_during_creates)
{
    for (int kind = 0; kind < KINDS; kind++) {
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

        driver_prepare(p->a.node, PVRDMA_ABI_VERSION);
        p->a.node->failing_access = p->a.node->dma_accesses + nth;
        reg_write(p->a.node, PVRDMA_REGISTER_CONTROL, PVRDMA_CONTROL_ACTIVATE);
        reached = disarm(p->a.node);
        g_assert_cmpint(reg_read(p->a.node, PVRDMA_REGISTER_ERROR) != 0, ==,
                        reached);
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
    RdmaBackend *backend = pvrdma_rdma(p->a.node->pv)->backend;
    const RdmaBackendOps *real = backend->ops;
    RdmaBackendOps refusing = *real;
    uint64_t reserved = sim_stat(p->a.node, "live_reserved_bytes");

    refusing.create_pd = refuse_pd;
    refusing.create_mr = refuse_mr;
    refusing.create_cq = refuse_cq;
    refusing.create_srq = refuse_srq;
    refusing.create_qp = refuse_qp;
    backend->ops = &refusing;
    for (int kind = 0; kind < KINDS; kind++) {
        g_assert_false(driver_try(p->a.driver, creation(&p->a, kind), NULL));
    }
    backend->ops = real;
    expect_stat(&p->a, "live_reserved_bytes", reserved);
    expect_usable(p);
}
