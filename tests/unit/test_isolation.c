/*
 * What one process in a guest cannot do to another, and what a peer cannot
 * guess.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "isolation"

/* Another process on the first end's device, with a QP that is its own peer. */
static End *intruder(Pair *p)
{
    End *end = sim_alloc(p->sim, sizeof(*end));
    Setup setup = p->setup;

    setup.kernel = false;
    end_init(end, p->a.driver, &setup);
    end_aim(end, end, &setup);
    end_connect(end, PVRDMA_TYPE_RC, PVRDMA_STATE_RTS);
    return end;
}

TEST_ON(WITH_SRQS, doorbells_are_their_owners_alone)
{
    g_autoptr(Pair) p = pair_new((Setup){ .srq = true });
    const uint32_t qp = p->a.qp->handle, cq = p->a.send_cq->handle;
    const uint32_t bells[][2] = {
        { PVRDMA_DOORBELL_QP, PVRDMA_DOORBELL_QP_SEND | qp },
        { PVRDMA_DOORBELL_QP, PVRDMA_DOORBELL_QP_RECV | qp },
        { PVRDMA_DOORBELL_CQ, PVRDMA_DOORBELL_CQ_POLL | cq },
        { PVRDMA_DOORBELL_CQ, PVRDMA_DOORBELL_CQ_ARM | cq },
        { PVRDMA_DOORBELL_SRQ,
          PVRDMA_DOORBELL_SRQ_RECV | p->a.qp->srq->handle },
    };
    Owner others[] = { owner_process(p->a.driver), owner_kernel(p->a.driver) };

    qp_queue_send(p->a.qp, (PvrdmaSendWqe){ .send_flags = SIGNALLED }, NULL);
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(bells); i++) {
        doorbell(others[i % 2], bells[i / 2][0], bells[i / 2][1]);
        expect_stat(&p->a, "bad_doorbells", i + 1);
    }
    expect_no_cqe(p->a.send_cq);
    qp_ring_send(p->a.qp);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_false(driver_next_notification(p->a.driver, &(uint32_t){ 0 }));
}

CONFORMANCE(keys_of_another_pd_are_useless)
{
    g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });
    const uint8_t *secret = end_randomise(&p->a);
    const PvrdmaSge stolen[] = {
        mr_sge(p->a.mr, 0, 8), { p->a.mr->pages.addr[1], 8, dma_key(&p->a) }
    };

    for (uint32_t i = 0; i < 4; i++) {
        uint32_t opcode = i % 2 ? PVRDMA_WQE_RDMA_READ : PVRDMA_WQE_RDMA_WRITE;
        End *local = intruder(p), *remote = intruder(p);

        qp_post_send(local->qp, wqe_to(local, opcode), &stolen[i / 2]);
        expect_cqe(local->send_cq, PVRDMA_STATUS_LOC_PROT_ERR);
        post(remote, wqe_to(&p->a, opcode), 8);
        expect_soon(p->sim, qp_query(remote->qp).qp_state == PVRDMA_STATE_ERR);
        expect_bytes(local->mr, 0, &(uint64_t){ 0 }, 8);
        expect_bytes(remote->mr, 0, &(uint64_t){ 0 }, 8);
    }
    expect_bytes(p->a.mr, 0, secret, END_BYTES);
}

/* Its page list would let a process name any memory in the guest. */
TEST_ON(WITH_FAST_REG, process_cannot_register_or_invalidate)
{
    g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });
    Mr fast = fast_mr(&p->a);
    PvrdmaSendWqe requests[] = {
        registration(&fast), { .opcode = PVRDMA_WQE_LOCAL_INV, .ex = fast.key }
    };

    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++) {
        End *process = intruder(p);

        qp_post_send(process->qp, requests[i], NULL);
        expect_cqe(process->send_cq, PVRDMA_STATUS_LOC_QP_OP_ERR);
        requests[i].send_flags = SIGNALLED;
        qp_post_send(p->a.qp, requests[i], NULL);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    }
}

NETDEV_TEST(calls_reach_no_other_process)
{
    g_autoptr(Pair) p =
        pair_new((Setup){ .extended = true, .type = PVRDMA_TYPE_UD });
    Owner thief = owner_extended(p->a.driver, (PvrdmaQpOptions){ 0 }),
          victim = p->a.owner;
    Mr *own = mr_new(thief, 8192, 0, ALL_RIGHTS),
       *secret = mr_new(victim, 8192, 0, ALL_RIGHTS);
    uint32_t window = window_new(victim, 1), cq = p->a.send_cq->handle;
    const PvrdmaCall calls[] = {
        join_call(thief, &secret, 1, 0, ALL_RIGHTS),
        join_call(victim, &secret, 1, 0, ALL_RIGHTS),
        join_call(victim, &own, 1, 0, ALL_RIGHTS),
        { PVRDMA_CALL_SWAP_KEYS, .object = own->key, .other_key = secret->key },
        { PVRDMA_CALL_SWAP_KEYS, .object = secret->key, .other_key = own->key },
        { PVRDMA_CALL_CHECK_UNBOUND, .object = secret->key },
        { PVRDMA_CALL_CREATE_WINDOW, .object = victim.pd, .window_type = 1 },
        { PVRDMA_CALL_DESTROY_WINDOW, .object = victim.pd,
          .other_key = window },
        { PVRDMA_CALL_DESTROY_WINDOW, .object = thief.pd, .other_key = window },
        { PVRDMA_CALL_DESTROY_WINDOW, .object = thief.pd,
          .other_key = own->key },
        { PVRDMA_CALL_ATTACH, .object = p->a.qp->handle, .group = { 0xff } },
        { PVRDMA_CALL_RESIZE_CQ, .object = cq, .resize = { own->key, 4 } },
        { PVRDMA_CALL_RESIZE_CQ, .object = cq_new(thief, 4)->handle,
          .resize = { secret->key, 4 } },
        { PVRDMA_CALL_MODIFY_CQ, .object = cq },
        { PVRDMA_CALL_RESIZE_SRQ, .object = srq_new(victim, 4, 1)->handle,
          .resize = { own->key, 4 } },
        { PVRDMA_CALL_RESIZE_SRQ, .object = srq_new(thief, 4, 1)->handle,
          .resize = { secret->key, 4 } },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        g_assert_cmpint(call_try(thief, calls[i], NULL), ==, EINVAL);
    }
}

/* The device writes only where the kernel has pinned pages for writing. */
NETDEV_TEST(calls_and_rings_need_the_callers_writable_pages)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    Owner other = owner_extended(p->a.driver, (PvrdmaQpOptions){ 0 }),
          stock = owner_process(p->a.driver);
    Owner callers[] = { other, other, other, stock, owner_kernel(p->a.driver) };
    Mr *read_only = mr_new(other, 8192, 0, 0);
    Mr *pages[] = { p->a.owner.call_page, read_only,
                    mr_new(other, 100, 0, ALL_RIGHTS),
                    mr_new(stock, 4096, 0, ALL_RIGHTS),
                    mr_new(callers[4], 4096, 0, ALL_RIGHTS) };

    doorbell(stock, PVRDMA_DOORBELL_CALL, PVRDMA_CALL_ANNOUNCE);
    for (size_t i = 0; i < G_N_ELEMENTS(callers); i++) {
        const PvrdmaCall *shared;

        callers[i].call_page = pages[i];
        shared =
            call_start(callers[i], (PvrdmaCall){ .opcode = PVRDMA_CALL_QUERY });
        owner_kernel(p->a.driver);
        g_assert_cmpuint(shared->status, ==, PVRDMA_CALL_PENDING);
        expect_stat(&p->a, "bad_doorbells", i + 2);
    }
    for (uint32_t depth = 4; depth <= 128; depth *= 32) {
        PvrdmaCall call = {
            PVRDMA_CALL_RESIZE_CQ, .object = cq_new(other, 1)->handle,
            .resize = { depth == 4 ? read_only->key :
                                     mr_new(other, 8192, 0, ALL_RIGHTS)->key,
                        depth }
        };

        g_assert_cmpint(call_try(other, call, NULL), ==, EINVAL);
    }
}

NETDEV_TEST(an_extended_process_binds_only_its_own_and_registers_nothing)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    const Mr *secret = p->a.mr;
    uint32_t victims = window_new(p->a.owner, 2);
    Mr fast = fast_mr(
        &(End){ p->a.node, p->a.driver, .owner = owner_kernel(p->a.driver) });

    for (int i = 0; i < 4; i++) {
        End *thief = intruder(p);
        const Mr *region = i ? thief->mr : secret;
        const PvrdmaSendWqe requests[] = {
            bind_wqe(
                window_new(thief->owner, 2),
                (PvrdmaBind){ region->iova, 8, region->key, ALL_RIGHTS, 0 }),
            bind_wqe(victims, (PvrdmaBind){ region->iova, 8, region->key,
                                            ALL_RIGHTS, 0 }),
            { .opcode = PVRDMA_WQE_LOCAL_INV, .ex = victims },
            registration(&fast),
        };

        qp_post_send(thief->qp, requests[i], NULL);
        expect_cqe(thief->send_cq, i < 3 ? PVRDMA_STATUS_MW_BIND_ERR :
                                           PVRDMA_STATUS_LOC_QP_OP_ERR);
    }
}

static void cause_notification(End *end)
{
    cq_arm(end->recv_cq, PVRDMA_DOORBELL_CQ_ARM);
    qp_post_recv(end->qp, 0, 0, NULL);
    expect_cqe(end->recv_cq, PVRDMA_STATUS_WR_FLUSH_ERR);
}

static void cause_event(End *end)
{
    g_assert_true(qp_move(end->qp, PVRDMA_STATE_RESET));
    g_assert_true(qp_move(end->qp, PVRDMA_STATE_ERR));
}

static bool take_notification(Driver *driver, uint32_t *handle)
{
    return driver_next_notification(driver, handle);
}

static bool take_event(Driver *driver, uint32_t *handle)
{
    PvrdmaAsyncEvent event = { 0 };
    bool taken = driver_next_event(driver, &event);

    *handle = event.info;
    return taken;
}

/* The flood goes on faster than the guest's kernel takes from the ring. */
static void expect_no_starvation(bool events, uint32_t ring_depth)
{
    g_autoptr(Pair) p = pair_new((Setup){ .srq = events });
    void (*cause)(End *) = events ? cause_event : cause_notification;
    bool (*take)(Driver *, uint32_t *) =
        events ? take_event : take_notification;
    uint32_t wanted = events ? p->a.qp->handle : p->a.recv_cq->handle,
             handle = UINT32_MAX;
    End *flooder = intruder(p);

    g_assert_true(qp_move(flooder->qp, PVRDMA_STATE_ERR));
    for (uint32_t i = 0; i < 3 * ring_depth; i++) {
        cause(flooder);
    }
    g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_ERR));
    cause(&p->a);
    for (uint32_t taken = 0; handle != wanted; taken++) {
        g_assert_cmpuint(taken, <=, ring_depth + 1);
        g_assert_true(take(p->a.driver, &handle));
        cause(flooder);
        cause(flooder);
        sim_run_for(p->sim, SIM_MS);
    }
}

NETDEV_TEST(flood_starves_no_notification)
{
    expect_no_starvation(false, 1024);
}

NETDEV_TEST(flood_starves_no_event)
{
    expect_no_starvation(true, 512);
}

/* Keys that came from a count, a handle or a stride would have lazy bits. */
NETDEV_TEST(one_key_says_nothing_of_the_next)
{
    enum {
        KEYS = 2000
    };
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    g_autoptr(GHashTable) strides = g_hash_table_new(NULL, NULL);
    PvrdmaRequest request =
        mr_request(p->a.owner, &(Mr){ 0 }, 1, 0, ALL_RIGHTS);
    uint32_t previous = p->a.mr->rkey, flips[32] = { 0 };

    for (int i = 0; i < KEYS; i++) {
        uint32_t key = driver_run(p->a.driver, request).create_mr.rkey;

        for (int bit = 0; bit < 32; bit++) {
            flips[bit] += (key ^ previous) >> bit & 1;
        }
        g_assert_true(
            g_hash_table_add(strides, GUINT_TO_POINTER(key - previous)));
        previous = key;
    }
    for (int bit = 0; bit < 32; bit++) {
        g_assert_cmpfloat_with_epsilon(flips[bit], KEYS / 2.0, KEYS / 20.0);
    }
}

NETDEV_TEST(qp_numbers_are_not_reused_promptly)
{
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
    PvrdmaConfig config = sim_default_config();
    g_autoptr(Pair) p = NULL;

    config.max_qp = 3;
    p = pair_new((Setup){ .config = &config, .depth = 1 });
    for (int i = 1; i <= 1000; i++) {
        g_assert_true(
            g_hash_table_add(numbers, GUINT_TO_POINTER(p->a.qp->number)));
        if (i % 100) {
            g_assert_true(driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_QP,
                                         p->a.qp->handle));
            end_new_qp(&p->a, &p->setup, NULL);
        } else {
            end_init(&p->a, driver_probe(p->a.node, PVRDMA_ABI_VERSION),
                     &p->setup);
        }
    }
}
