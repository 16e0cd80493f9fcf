/*
 * Memory windows.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "windows"
#define OFFSET 5000
#define BYTES 9000
#define REMOTE (ALL_RIGHTS & ~PVRDMA_RIGHT_LOCAL_WRITE)

static PvrdmaBind range_of(const End *end)
{
    return (PvrdmaBind){ end->mr->iova + OFFSET, BYTES, end->mr->key, REMOTE,
                         false };
}

static void bind_window(End *end, uint32_t key, PvrdmaBind bind,
                        uint32_t status)
{
    PvrdmaCqe cqe;

    qp_post_send(end->qp, bind_wqe(key, bind), NULL);
    cqe = expect_cqe(end->send_cq, status);
    g_assert_cmpuint(cqe.opcode, ==, PVRDMA_CQE_BIND);
}

static uint32_t bound_window(End *end, uint32_t type, PvrdmaBind bind)
{
    uint32_t key = window_new(end->owner, type) ^ 1;

    bind_window(end, key, bind, PVRDMA_STATUS_SUCCESS);
    return key;
}

static void access_at(Pair *p, uint32_t opcode, uint32_t key, uint64_t addr,
                      uint32_t length, uint32_t status)
{
    Mr window = { .iova = addr, .rkey = key };

    post(&p->a, wqe_to(&(End){ .mr = &window }, opcode), length);
    expect_cqe(p->a.send_cq, status);
}

static void expect_open(Pair *p, uint32_t key, uint64_t addr)
{
    const uint8_t *data = end_randomise(&p->a);

    access_at(p, PVRDMA_WQE_RDMA_WRITE, key, addr, BYTES, 0);
    expect_bytes(p->b.mr, OFFSET, data, BYTES);
    access_at(p, PVRDMA_WQE_RDMA_READ, key, addr + 8, BYTES - 8, 0);
    expect_bytes(p->a.mr, 0, data + 8, BYTES - 8);
    access_at(p, PVRDMA_WQE_ATOMIC_FETCH_AND_ADD, key, addr + 16, 8, 0);
    expect_bytes(p->a.mr, 0, data + 16, 8);
}

static void expect_closed(Pair *p, uint32_t key, const char *cause)
{
    access_at(p, PVRDMA_WQE_RDMA_READ, key, range_of(&p->b).addr, 8,
              PVRDMA_STATUS_REM_ACCESS_ERR);
    expect_cause(&p->b, "%s", cause);
}

TEST_ON(ON_SOFT | ON_SHM, each_type_opens_its_range_and_no_more)
{
    for (uint32_t kind = 1; kind <= 3; kind++) {
        g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
        PvrdmaBind bind = range_of(&p->b);
        uint64_t addr = kind == 3 ? 0 : bind.addr;
        uint32_t key;

        bind.zero_based = kind == 3;
        key = bound_window(&p->b, MIN(kind, 2), bind);
        if (running(ON_NETDEV)) {
            sim_migrate(p->b.node);
        }
        expect_open(p, key, addr);
        access_at(p, PVRDMA_WQE_RDMA_WRITE, key, addr + 1, BYTES,
                  PVRDMA_STATUS_REM_ACCESS_ERR);
        expect_cause(&p->b, "ends 1 bytes past it");
    }
}

TEST(only_type_1_works_on_another_qp)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    uint32_t first = bound_window(&p->b, 1, range_of(&p->b));
    uint32_t second = bound_window(&p->b, 2, range_of(&p->b));
    Pair *other = pair_branch(p);

    expect_open(other, first, range_of(&p->b).addr);
    expect_closed(other, second, "works only on QP");
}

TEST(a_new_bind_ends_the_old_key_and_sets_the_rights)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    PvrdmaBind bind = range_of(&p->b);
    uint32_t key = bound_window(&p->b, 1, bind);

    bind.access = PVRDMA_RIGHT_REMOTE_WRITE;
    bind_window(&p->b, key ^ 2, bind, PVRDMA_STATUS_SUCCESS);
    expect_closed(pair_branch(p), key, "is stale or mistyped");
    expect_closed(pair_branch(p), key ^ 2,
                  "bound without IBV_ACCESS_REMOTE_READ");
    bind_window(&p->b, key, (PvrdmaBind){ 0 }, PVRDMA_STATUS_SUCCESS);
    expect_closed(p, key, "is not bound");
}

TEST(either_end_invalidates_type_2)
{
    for (int by_peer = 0; by_peer < 2; by_peer++) {
        g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
        uint32_t key = bound_window(&p->b, 2, range_of(&p->b));
        End *poster = by_peer ? &p->a : &p->b;

        post_recv(&p->b, 1, 10);
        qp_post_send(poster->qp,
                     (PvrdmaSendWqe){ .opcode = by_peer ?
                                                    PVRDMA_WQE_SEND_WITH_INV :
                                                    PVRDMA_WQE_LOCAL_INV,
                                      .send_flags = SIGNALLED,
                                      .ex = key },
                     NULL);
        expect_cqe(poster->send_cq, PVRDMA_STATUS_SUCCESS);
        if (by_peer) {
            PvrdmaCqe cqe = expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);

            g_assert_cmpuint(cqe.wc_flags, ==, PVRDMA_CQE_USER_WITH_INVALIDATE);
            g_assert_cmpuint(cqe.imm_data, ==, key);
        }
        expect_closed(pair_branch(p), key, "is not bound");
        bind_window(&p->b, key ^ 4, range_of(&p->b), PVRDMA_STATUS_SUCCESS);
        expect_open(p, key ^ 4, range_of(&p->b).addr);
    }
}

NETDEV_TEST(nothing_else_can_be_invalidated)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    const uint32_t keys[] = { p->b.mr->key,
                              bound_window(&p->b, 1, range_of(&p->b)) };

    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        qp_post_send(
            pair_branch(p)->b.qp,
            (PvrdmaSendWqe){ .opcode = PVRDMA_WQE_LOCAL_INV, .ex = keys[i] },
            NULL);
        expect_cqe(p->b.send_cq, PVRDMA_STATUS_MW_BIND_ERR);
        expect_open(p, keys[i], range_of(&p->b).addr);
    }
}

NETDEV_TEST(bad_binds_name_their_causes)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    const Mr *plain = mr_new(p->b.owner, 8, 0, ALL_RIGHTS);
    const Mr *read_only = mr_new(p->b.owner, 8, 0, PVRDMA_RIGHT_WINDOW_BIND),
             *mr = p->b.mr;
    uint32_t first = window_new(p->b.owner, 1),
             second = window_new(p->b.owner, 2);
    const struct {
        uint32_t key;
        PvrdmaBind bind;
        const char *cause;
    } cases[] = {
        { first,
          { plain->iova, 8, plain->key, REMOTE, 0 },
          "without IBV_ACCESS_MW_BIND" },
        { first,
          { read_only->iova, 8, read_only->key, REMOTE, 0 },
          "IBV_ACCESS_LOCAL_WRITE" },
        { first,
          { mr->iova + 1, END_BYTES, mr->key, REMOTE, 0 },
          "not within its region" },
        { first, { mr->iova, 8, mr->key, REMOTE, 1 }, "cannot be zero-based" },
        { first, { mr->iova, 8, second, REMOTE, 0 }, "its region is not of" },
        { second, { mr->iova, 0, mr->key, REMOTE, 0 }, "to 0 bytes" },
        { mr->key, range_of(&p->b), "its window is not of" },
        { bound_window(&p->b, 2, range_of(&p->b)), range_of(&p->b),
          "must be invalidated" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        bind_window(&pair_branch(p)->b, cases[i].key, cases[i].bind,
                    PVRDMA_STATUS_MW_BIND_ERR);
        expect_cause(&p->b, "%s", cases[i].cause);
    }
}

/* A process that dies has its regions destroyed under its windows. */
TEST(a_window_does_not_outlive_its_region)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    PvrdmaCall check = { PVRDMA_CALL_CHECK_UNBOUND, .object = p->b.mr->key };
    uint32_t key;

    call_run(p->b.owner, check);
    key = bound_window(&p->b, 1, range_of(&p->b));
    g_assert_cmpint(call_try(p->b.owner, check, NULL), ==, EBUSY);
    driver_destroy(p->b.driver, PVRDMA_COMMAND_DESTROY_MR, p->b.mr->handle);
    expect_closed(p, key, "whose region has gone");
    call_run(p->b.owner,
             (PvrdmaCall){ PVRDMA_CALL_DESTROY_WINDOW, .object = p->b.owner.pd,
                           .other_key = key });
    expect_stat(&p->b, "live_mrs", 1);
}

NETDEV_TEST(a_window_is_no_local_key)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    PvrdmaSge sge = { range_of(&p->b).addr, 8,
                      bound_window(&p->b, 1, range_of(&p->b)) };

    qp_post_send(p->b.qp, wqe_to(&p->a, PVRDMA_WQE_RDMA_WRITE), &sge);
    expect_cqe(p->b.send_cq, PVRDMA_STATUS_LOC_PROT_ERR);
    expect_cause(&p->b, "only a peer can use");
}

NETDEV_TEST(rules_fail_a_window_and_a_bind)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    uint32_t key = window_new(p->b.owner, 1);

    add_rule(&p->b, "command-error command=alloc-mw");
    add_rule(&p->b, "completion-error opcode=bind-mw status=mw-bind-err");
    g_assert_cmpint(
        call_try(p->b.owner,
                 (PvrdmaCall){ PVRDMA_CALL_CREATE_WINDOW,
                               .object = p->b.owner.pd, .window_type = 1 },
                 NULL),
        ==, ENOMEM);
    expect_cause(&p->b, "ALLOC_MW failed: injected");
    bind_window(&p->b, key, range_of(&p->b), PVRDMA_STATUS_MW_BIND_ERR);
}

VERBS_TEST(an_adapter_offers_none)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    PvrdmaOffer offer =
        call_run(p->b.owner, (PvrdmaCall){ .opcode = PVRDMA_CALL_QUERY }).offer;

    g_assert_false(offer.features & PVRDMA_OFFERS_WINDOWS || offer.max_members);
    g_assert_cmpint(
        call_try(p->b.owner,
                 (PvrdmaCall){ PVRDMA_CALL_CREATE_WINDOW,
                               .object = p->b.owner.pd, .window_type = 2 },
                 NULL),
        ==, EINVAL);
    qp_post_send(p->b.qp, bind_wqe(p->b.mr->key, range_of(&p->b)), NULL);
    expect_cqe(p->b.send_cq, PVRDMA_STATUS_LOC_QP_OP_ERR);
}
