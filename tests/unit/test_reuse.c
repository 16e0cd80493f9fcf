/*
 * The guest reuses a buffer as soon as it may, while a copy from it is under
 * way. No byte that it then writes may arrive anywhere.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <signal.h>
#include <sys/mman.h>

#include "fixture.h"
#include "hw/rdma/core/rdma_mr.h"

#define TEST_GROUP "reuse"
#define SENT 0x11
#define SECRET 0x55

/* A page fault stops the copy at its first load from one page. */
static struct {
    void *page;
    void (*action)(void);
    struct sigaction before;
    Pair *pair;
    Mr *source;
    int how;
} trap;

static void run_trap(int signal G_GNUC_UNUSED)
{
    sigaction(SIGSEGV, &trap.before, NULL);
    mprotect(g_steal_pointer(&trap.page), RDMA_PAGE_BYTES,
             PROT_READ | PROT_WRITE);
    trap.action();
}

static void set_trap(Pair *p, Mr *source, uint32_t page, void (*action)(void))
{
    struct sigaction handler = { .sa_handler = run_trap };

    trap.pair = p;
    trap.source = source;
    trap.action = action;
    trap.page = sim_ram(source->node, source->pages.addr[page]);
    g_assert_no_errno(sigaction(SIGSEGV, &handler, &trap.before));
    g_assert_no_errno(mprotect(trap.page, RDMA_PAGE_BYTES, PROT_NONE));
}

static void fill(Mr *mr, uint8_t byte)
{
    mr_write(mr, 0,
             memset(sim_alloc(mr->node->sim, mr->length), byte, mr->length),
             mr->length);
}

static void expect_no_secret(Mr *mr)
{
    uint8_t *bytes = sim_alloc(mr->node->sim, mr->length);

    mr_read(mr, 0, bytes, mr->length);
    g_assert_null(memchr(bytes, SECRET, mr->length));
}

static void end_request_and_reuse(void)
{
    End *a = &trap.pair->a;

    g_assert_true(
        trap.how == 0 ? qp_move(a->qp, PVRDMA_STATE_ERR) :
        trap.how == 1 ? qp_move(a->qp, PVRDMA_STATE_RESET) :
        trap.how == 2 ? driver_destroy(a->driver, PVRDMA_COMMAND_DESTROY_QP,
                                       a->qp->handle) :
                        driver_destroy(a->driver, PVRDMA_COMMAND_DESTROY_MR,
                                       trap.source->handle));
    fill(trap.source, SECRET);
}

/* The target's offset puts the ends of the copies at odd places. */
SHM_TEST(request_that_ends_during_the_peers_copy)
{
    static const uint32_t opcodes[] = { PVRDMA_WQE_SEND, PVRDMA_WQE_RDMA_WRITE,
                                        PVRDMA_WQE_RDMA_READ };

    for (int i = 0; i < 4 * 3 * 3; i++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        uint32_t opcode = opcodes[i / 4 % 3];
        Mr *target = p->b.mr =
            mr_new(p->b.owner, END_BYTES, i * 113, ALL_RIGHTS);

        fill(p->a.mr, SENT);
        trap.how = i % 4;
        set_trap(p, p->a.mr, i / 12 * 7, end_request_and_reuse);
        p->b.node->deaf = true;
        if (opcode == PVRDMA_WQE_RDMA_READ) {
            post(&p->b, wqe_to(&p->a, opcode), END_BYTES);
        } else {
            post_recv(&p->b, 1, END_BYTES);
            post(&p->a, wqe_to(&p->b, opcode), END_BYTES);
        }
        p->b.node->deaf = false;
        expect_no_cqe(p->b.recv_cq);
        g_assert_null(trap.page);
        g_assert_cmpuint(sim_stat(p->b.node, "rx_drop_revoked"), >, 0);
        expect_no_secret(target);
    }
}

/* The peer's guest can write any frame, and so can a stranger on the wire. */
SHM_TEST(request_that_a_forged_ack_completes)
{
    g_autoptr(Pair) p = pair_new((Setup){ .psn = 100 });
    Mr *later = mr_new(p->a.owner, END_BYTES, 0, ALL_RIGHTS);
    PvrdmaSge sge = mr_sge(later, 0, END_BYTES);

    sim_settle(p->sim);
    p->b.node->deaf = true;
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
    qp_post_send(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), &sge);
    inject(&p->b, &p->a,
           (RocePacket){ .kind = ROCE_ACK,
                         .position = ROCE_ONLY,
                         .syndrome = ROCE_ACK_NO_CREDITS,
                         .psn = 100 + END_BYTES / p->setup.mtu - 1 });
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    fill(p->a.mr, SECRET);
    p->b.node->deaf = false;
    sim_settle(p->sim);
    expect_stat(&p->b, "rx_drop_revoked", 1);
    expect_no_secret(p->b.mr);
}

/* As another vCPU would, unless it has to wait for the region's lock. */
static void invalidate_and_reuse(void)
{
    RdmaPd *pd = rdma_table_get(&sim_device(trap.source->node)->pds,
                                trap.pair->a.owner.pd);

    if (!rdma_mr_find(pd, trap.source->key)->lock.held) {
        g_assert_true(rdma_mr_invalidate(pd, trap.source->key));
        fill(trap.source, SECRET);
    }
}

SHM_TEST(fast_registration_that_ends_during_a_copy)
{
    for (int i = 0; i < 4; i++) {
        g_autoptr(Pair) p =
            pair_new((Setup){ .kernel = true, .loopback = i % 2 });
        Mr source = fast_mr(&p->a);
        PvrdmaSge sge = mr_sge(&source, 0, FAST_BYTES);
        PvrdmaSendWqe read = wqe_to(&p->a, PVRDMA_WQE_RDMA_READ);

        fill(&source, SENT);
        qp_post_send(p->a.qp, registration(&source), NULL);
        set_trap(p, &source, 1, invalidate_and_reuse);
        if (i < 2) {
            qp_post_send(p->a.qp, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), &sge);
        } else {
            read.wr.rdma.remote_addr = source.iova;
            read.wr.rdma.rkey = source.key;
            post(&p->b, read, FAST_BYTES);
        }
        expect_cqe((i < 2 ? &p->a : &p->b)->send_cq, PVRDMA_STATUS_SUCCESS);
        g_assert_null(trap.page);
        expect_no_secret(p->b.mr);
    }
}
