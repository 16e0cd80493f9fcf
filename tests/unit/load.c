/*
 * Connections that are kept busy, for a stretch of simulated time.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "load.h"

Load *load_new(Pair *p, uint32_t count, uint8_t timeout)
{
    Load *load = sim_alloc(p->sim, sizeof(*load));

    load->first = p;
    load->count = count;
    load->pairs = sim_alloc(p->sim, count * sizeof(Pair *));
    load->completed = sim_alloc(p->sim, count * sizeof(uint64_t));
    for (uint32_t i = 0; i < count; i++) {
        Pair *pair = load->pairs[i] = i ? pair_branch(p) : p;

        pair->a.attr.timeout = timeout;
        pair_connect(pair);
    }
    return load;
}

static void post_one(Load *load, uint32_t index)
{
    Pair *pair = load->pairs[index];
    PvrdmaSendWqe wqe = wqe_to(&pair->b, load->opcode);

    if (load->opcode == PVRDMA_WQE_SEND) {
        post_recv(&pair->b, 0, load->length);
    }
    wqe.wr_id = index;
    post(&pair->a, wqe, load->length);
    load->outstanding++;
}

void load_start(Load *load, uint32_t opcode, uint32_t length, uint32_t depth)
{
    Pair *p = load->first;

    load->opcode = opcode;
    load->length = length;
    load->data = end_randomise(opcode == PVRDMA_WQE_RDMA_READ ? &p->b : &p->a);
    for (uint32_t i = 0; i < load->count * depth; i++) {
        post_one(load, i % load->count);
    }
}

/* Returns the index of the connection, or -1. */
static int64_t reap(Load *load)
{
    Pair *p = load->first;
    PvrdmaCqe cqe;

    while (ring_count(&p->b.recv_cq->ring)) {
        expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    }
    if (!ring_count(&p->a.send_cq->ring)) {
        return -1;
    }
    cqe = expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    load->outstanding--;
    return (int64_t)cqe.wr_id;
}

uint64_t load_run(Load *load, int64_t ns, uint64_t most)
{
    Sim *sim = load->first->sim;
    int64_t deadline = sim->now + ns;
    uint64_t total = 0;

    memset(load->completed, 0, load->count * sizeof(uint64_t));
    while (total < most) {
        int64_t index = reap(load);

        if (index >= 0) {
            load->completed[index]++;
            total++;
            post_one(load, index);
        } else if (!sim_step(sim, deadline)) {
            sim->now = deadline;
            break;
        }
    }
    return total;
}

void load_finish(Load *load)
{
    Pair *p = load->first;

    while (load->outstanding) {
        g_assert_true(reap(load) >= 0 || sim_step(p->sim, RDMA_NEVER - 1));
    }
    if (load->opcode != PVRDMA_WQE_ATOMIC_FETCH_AND_ADD) {
        expect_bytes(p->a.mr, 0, load->data, load->length);
        expect_bytes(p->b.mr, 0, load->data, load->length);
    }
}
