/*
 * Seeded traffic both ways over a cable that loses, repeats and reorders. Every
 * message must arrive once, in order and intact.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "lossy"
#define MESSAGES 120
#define IN_FLIGHT 24
#define MAX_LENGTH 40000
/* What recovers the last packet. The same-host link expects no loss. */
#define LAST_RESORT (running(ON_RINGS) ? "timeouts" : "tx_probes")

typedef struct Message {
    uint32_t opcode;
    uint32_t length;
    uint8_t *data;
    uint64_t count_before; /* what an atomic must return */
} Message;

/* One direction. Message i has slot i of both regions. */
typedef struct Flow {
    End *from;
    End *to;
    Mr *local;
    Mr *remote;
    Message messages[MESSAGES];
    uint32_t posted;
    uint32_t completed;
    uint32_t offered; /* receives are posted for messages before this */
    uint32_t received;
    uint64_t count;
} Flow;

static uint64_t slot(uint32_t index)
{
    return (uint64_t)index * MAX_LENGTH;
}

static bool needs_recv(const Message *message)
{
    return message->opcode >= PVRDMA_WQE_RDMA_WRITE_WITH_IMM &&
           message->opcode <= PVRDMA_WQE_SEND_WITH_IMM;
}

static bool is_atomic(const Message *message)
{
    return message->opcode >= PVRDMA_WQE_ATOMIC_CMP_AND_SWP;
}

static Flow *flow_new(End *from, End *to)
{
    Sim *sim = from->node->sim;
    Flow *flow = sim_alloc(sim, sizeof(*flow));

    flow->from = from;
    flow->to = to;
    flow->local = mr_new(from->owner, slot(MESSAGES), 123, ALL_RIGHTS);
    flow->remote = mr_new(to->owner, slot(MESSAGES), 456, ALL_RIGHTS);
    for (uint32_t i = 0; i < MESSAGES; i++) {
        Message *message = &flow->messages[i];

        message->opcode = g_rand_int(sim->rand) % 7;
        message->length = is_atomic(message) ? 8 :
                                               g_rand_int(sim->rand) %
                                                   (i % 4 ? 1500 : MAX_LENGTH);
        message->data = sim_alloc(sim, message->length + 1);
        message->count_before = flow->count;
        flow->count += is_atomic(message);
        fill_random(sim, message->data, message->length);
        mr_write(message->opcode == PVRDMA_WQE_RDMA_READ ? flow->remote :
                                                           flow->local,
                 slot(i), message->data, message->length);
    }
    return flow;
}

static void post_next(Flow *flow)
{
    uint32_t index = flow->posted++;
    const Message *message = &flow->messages[index];
    PvrdmaSge sge = mr_sge(flow->local, slot(index), message->length);
    PvrdmaSendWqe wqe = wqe_to(flow->to, message->opcode);

    wqe.wr_id = wqe.ex = index;
    wqe.send_flags |= index % 13 ? 0 : PVRDMA_WQE_FLAG_FENCE;
    if (is_atomic(message)) {
        /* Either kind counts up by one, so a repeat would show. */
        wqe.wr.atomic.compare_add =
            message->opcode == PVRDMA_WQE_ATOMIC_FETCH_AND_ADD ?
                1 :
                message->count_before;
        wqe.wr.atomic.swap = message->count_before + 1;
    } else {
        wqe.wr.rdma.remote_addr = flow->remote->iova + slot(index);
        wqe.wr.rdma.rkey = flow->remote->key;
    }
    qp_post_send(flow->from->qp, wqe, &sge);
}

static void check_sent(Flow *flow, const PvrdmaCqe *cqe)
{
    uint32_t index = flow->completed++;
    const Message *message = &flow->messages[index];

    g_assert_cmpuint(cqe->status, ==, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpuint(cqe->wr_id, ==, index);
    if (is_atomic(message)) {
        expect_bytes(flow->local, slot(index), &message->count_before, 8);
    } else {
        expect_bytes(flow->local, slot(index), message->data, message->length);
        expect_bytes(flow->remote, slot(index), message->data, message->length);
    }
}

static void check_received(Flow *flow, const PvrdmaCqe *cqe)
{
    const Message *message;

    do {
        g_assert_cmpuint(flow->received, <, MESSAGES);
        message = &flow->messages[flow->received++];
    } while (!needs_recv(message));
    g_assert_cmpuint(cqe->status, ==, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpuint(cqe->wr_id, ==, flow->received - 1);
    g_assert_cmpuint(cqe->byte_len, ==, message->length);
    if (message->opcode != PVRDMA_WQE_SEND) {
        g_assert_cmpuint(cqe->imm_data, ==, cqe->wr_id);
    }
    expect_bytes(flow->remote, slot(cqe->wr_id), message->data,
                 message->length);
}

static void flow_advance(Flow *flow, GRand *rand)
{
    PvrdmaCqe cqe;

    while (cq_poll(flow->from->send_cq, &cqe)) {
        check_sent(flow, &cqe);
    }
    while (cq_poll(flow->to->recv_cq, &cqe)) {
        check_received(flow, &cqe);
    }
    while (flow->posted < MIN(MESSAGES, flow->completed + IN_FLIGHT)) {
        post_next(flow);
    }
    /* Receives come late at times, for some RNR NAKs. */
    if (flow->offered < flow->posted && g_rand_int(rand) % 8 == 0) {
        PvrdmaSge sge = mr_sge(flow->remote, slot(flow->offered), MAX_LENGTH);

        if (needs_recv(&flow->messages[flow->offered])) {
            qp_post_recv(flow->to->qp, flow->offered, 1, &sge);
        }
        flow->offered++;
    }
}

static void finish(Flow *flow)
{
    sim_run_for(flow->from->node->sim, 1000 * SIM_MS);
    flow_advance(flow, flow->from->node->sim->rand);
    for (uint32_t i = flow->received; i < MESSAGES; i++) {
        g_assert_false(needs_recv(&flow->messages[i]));
    }
    expect_bytes(flow->to->mr, 0, &flow->count, sizeof(flow->count));
    expect_no_event(flow->to->driver);
}

/* The two ends do not learn of a change at the same moment. */
static void change_links(Sim *sim)
{
    SimNode *node = &sim->nodes[g_rand_int(sim->rand) % 2];
    SimNode *other = &sim->nodes[node == sim->nodes];

    if (g_rand_int(sim->rand) % (!node->rings == !other->rings ? 100 : 4) ==
        0) {
        (node->rings ? sim_leave : sim_join)(node);
    }
}

static bool links_change, devices_move;

static Pair *simulate(uint32_t seed, double loss, double disorder)
{
    Pair *p = pair_new((Setup){ .seed = seed,
                                .mtu = 256U << seed % 5,
                                .gid = (int)seed % 2,
                                .psn = RDMA_PSN_MASK - seed * 37 % 500,
                                .unconnected = true });
    Flow *there = flow_new(&p->a, &p->b), *back = flow_new(&p->b, &p->a);

    g_test_message("seed %u", seed);
    p->a.attr.max_rd_atomic = p->b.attr.max_dest_rd_atomic = 1 + seed % 16;
    pair_connect(p);
    p->sim->loss = loss;
    p->sim->duplication = p->sim->reordering = disorder;
    p->sim->link_capacity = 4 + seed * 7 % 200;
    while (there->completed < MESSAGES || back->completed < MESSAGES) {
        flow_advance(there, p->sim->rand);
        flow_advance(back, p->sim->rand);
        if (links_change) {
            change_links(p->sim);
        }
        if (devices_move && g_rand_int(p->sim->rand) % 50 == 0) {
            sim_migrate(&p->sim->nodes[g_rand_boolean(p->sim->rand)]);
        }
        if (!sim_step(p->sim, RDMA_NEVER - 1)) {
            g_assert_cmpuint(there->completed + back->completed, ==,
                             there->posted + back->posted);
        }
    }
    finish(there);
    finish(back);
    return p;
}

/* -m thorough tries fifty times the seeds. */
static void simulate_seeds(uint32_t first, double loss, double disorder,
                           const char *const *provoked)
{
    uint64_t totals[8] = { 0 };

    for (uint32_t i = 0; i < (g_test_thorough() ? 500 : 10); i++) {
        g_autoptr(Pair) p = simulate(first + i, loss, disorder);

        for (size_t k = 0; provoked[k]; k++) {
            totals[k] += sim_stat(p->a.node, provoked[k]);
        }
    }
    for (size_t k = 0; provoked[k]; k++) {
        g_assert_cmpuint(totals[k], >, 0);
    }
}

TEST(loss)
{
    simulate_seeds(1000, 0.03, 0,
                   (const char *[]){ LAST_RESORT, "rx_sequence_naks",
                                     "rx_missed_responses", NULL });
}

TEST(duplication_and_reordering)
{
    simulate_seeds(2000, 0, 0.1,
                   (const char *[]){ "rx_duplicate_requests", "rx_drop_stale",
                                     "rx_drop_out_of_sequence", NULL });
}

TEST(everything)
{
    simulate_seeds(
        3000, 0.03, 0.05,
        (const char *[]){ LAST_RESORT, "rx_rnr_naks", "tx_retransmits",
                          running(ON_RINGS) ? NULL : "tx_link_full", NULL });
}

RINGS_TEST(links_come_and_go)
{
    links_change = true;
    simulate_seeds(4000, 0, 0,
                   (const char *[]){ "fabric_leaves", "fabric_rx_packets",
                                     "rx_packets", "tx_retransmits", NULL });
    links_change = false;
}

TEST(devices_are_saved_and_loaded_between_any_two_packets)
{
    devices_move = true;
    simulate_seeds(5000, 0.01, 0.02,
                   (const char *[]){ "rx_rnr_naks", "tx_retransmits",
                                     "rx_duplicate_requests", NULL });
    devices_move = false;
}
