/*
 * Seeded damage to a busy device's rings, commands and frames. The sanitizers
 * watch; another process's memory must stay whole, and the device usable.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "garbage"
#define STEPS 150

static uint32_t pick(Pair *p, uint32_t count)
{
    return g_rand_int(p->sim->rand) % count;
}

static void damage(Pair *p, void *data, size_t len)
{
    uint8_t *byte = (uint8_t *)data + pick(p, len);

    *byte = pick(p, 2) ? *byte ^ 1U << pick(p, 8) : pick(p, 256);
}

static void post_anything(Pair *p, End *end, End *peer)
{
    PvrdmaSendWqe wqe = p->setup.type == PVRDMA_TYPE_UD ?
                            datagram_to(peer, (int)pick(p, 2)) :
                            wqe_to(peer, pick(p, 7));
    Ring *sq = &end->qp->sq;
    Ring *rq = qp_recv_ring(peer->qp);
    PvrdmaSge sge = mr_sge(end->mr, 0, 8 + pick(p, 4000));

    if (ring_count(rq) < rq->depth && pick(p, 4)) {
        post_recv(peer, 1, 5000);
    }
    if (ring_count(sq) < sq->depth) {
        qp_queue_send(end->qp, wqe, &sge);
    }
    if (pick(p, 16) == 0) {
        damage(p, ring_slot(sq, sq->state->prod_tail - 1),
               sizeof(wqe) + sizeof(sge));
    } else if (pick(p, 32) == 0) {
        damage(p, ring_slot(rq, rq->state->prod_tail - 1), 32);
    }
    qp_ring_send(end->qp);
}

/* A recent frame again, with its transport headers damaged and a good ICRC. */
static void replay_damaged(Pair *p)
{
    size_t len, bth = ROCE_ETHERNET_BYTES + ROCE_IPV4_BYTES + ROCE_UDP_BYTES;
    GBytes *recorded = g_queue_pop_tail(&p->sim->recorded);
    g_autofree uint8_t *frame = NULL;

    if (recorded) {
        frame = g_bytes_unref_to_data(recorded, &len);
        damage(p, frame + bth, MIN(len - bth, 40));
        roce_seal(frame, len);
        sim_inject(&p->sim->nodes[frame[5] == 2], frame, len);
    }
}

static void create_damaged(Pair *p, End *end)
{
    QpShape shape = { PVRDMA_TYPE_RC, 4,   2, false, end->send_cq,
                      end->recv_cq,   NULL };
    Queue queue;
    Qp qp;
    Mr mr;
    PvrdmaRequest requests[] = {
        qp_request(end->owner, &qp, shape),
        cq_request(end->owner, &queue, 4),
        srq_request(end->owner, &queue, 4, 2),
        mr_request(end->owner, &mr, 5000, 7, ALL_RIGHTS),
    };
    PvrdmaRequest *request = &requests[pick(p, G_N_ELEMENTS(requests))];

    damage(p, &request->create_qp, sizeof(request->create_qp));
    driver_try(end->driver, *request, NULL);
}

static void misbehave(Pair *p)
{
    End *end = pick(p, 2) ? &p->a : &p->b;
    uint32_t action = pick(p, 64);

    if (action < 24) {
        post_anything(p, end, end == &p->a ? &p->b : &p->a);
    } else if (action < 32) {
        replay_damaged(p);
    } else if (action < 34) {
        create_damaged(p, end);
    } else if (action < 36) {
        doorbell(end->owner, 4 * pick(p, 3), pick(p, 8) << 29 | pick(p, 6));
    } else if (action == 36) {
        qp_move(end->qp, 1 + pick(p, 6));
    } else if (action == 37) {
        Ring *rings[] = { &end->qp->sq, &end->qp->rq, &end->send_cq->ring };

        damage(p, rings[pick(p, 3)]->state, sizeof(PvrdmaRingState));
    } else if (action == 38) {
        g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_RESET));
        g_assert_true(qp_move(p->b.qp, PVRDMA_STATE_RESET));
        pair_connect(p);
    } else {
        sim_run_for(p->sim, pick(p, 8) ? pick(p, 2000) : pick(p, 100) * SIM_MS);
    }
}

TEST(bystander_survives)
{
    for (uint32_t seed = 0; seed < (g_test_thorough() ? 20000 : 400); seed++) {
        g_autoptr(Pair) p = pair_new(
            (Setup){ .seed = seed,
                     .type = seed % 5 ? PVRDMA_TYPE_RC : PVRDMA_TYPE_UD,
                     .mtu = 256,
                     .depth = 8,
                     .cq_depth = 4,
                     .loopback = seed % 3 == 0,
                     .srq = seed % 4 == 0,
                     .kernel = seed % 7 == 0 });
        Mr *secret = mr_new(owner_process(p->b.driver), 8192, 0, ALL_RIGHTS);
        uint8_t *data = end_randomise(&p->a);

        g_test_message("seed %u", seed);
        mr_write(secret, 0, data, 8192);
        p->sim->recording = true;
        for (int step = 0; step < STEPS; step++) {
            misbehave(p);
        }
        g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_RESET));
        g_assert_true(qp_move(p->b.qp, PVRDMA_STATE_RESET));
        expect_bytes(secret, 0, data, 8192);

        p->setup.type = PVRDMA_TYPE_RC;
        expect_usable(p);
    }
}
