/*
 * Short messages in batches on the same-host link: what a QP keeps between
 * them, and ACKs by word.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"
#include "hw/rdma/fabric/fabric_peer.h"

#define TEST_GROUP "batches"
#define BYTES 16

/* Message i goes from and to the i-th place of each region. */
static void queue_sends(Pair *p, uint32_t count)
{
    PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_SEND);

    for (wqe.wr_id = 0; wqe.wr_id < count; wqe.wr_id++) {
        PvrdmaSge from = mr_sge(p->a.mr, wqe.wr_id * BYTES, BYTES);
        PvrdmaSge to = mr_sge(p->b.mr, wqe.wr_id * BYTES, BYTES);

        qp_post_recv(p->b.qp, wqe.wr_id, 1, &to);
        qp_queue_send(p->a.qp, wqe, &from);
    }
}

static void expect_in_order(Queue *cq, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        g_assert_cmpuint(expect_cqe(cq, PVRDMA_STATUS_SUCCESS).wr_id, ==, i);
    }
}

SHM_TEST(a_batch_has_one_wake_up_one_event_and_no_ack_packet)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    const uint8_t *sent = end_randomise(&p->a);
    uint32_t handle;

    sim_settle(p->sim);
    cq_arm(p->b.recv_cq, PVRDMA_DOORBELL_CQ_ARM);
    queue_sends(p, 50);
    qp_ring_send(p->a.qp);
    expect_stat(&p->a, "fabric_tx_packets", 50);
    expect_stat(&p->a, "fabric_wakeups", 1);
    sim_settle(p->sim);
    g_assert_cmpuint(ring_count(&p->a.send_cq->ring), ==, 50);
    g_assert_cmpuint(ring_count(&p->a.qp->sq), ==, 0);
    g_assert_cmpuint(ring_count(&p->b.qp->rq), ==, 0);
    g_assert_true(driver_next_notification(p->b.driver, &handle));
    g_assert_false(driver_next_notification(p->b.driver, &handle));
    expect_in_order(p->b.recv_cq, 50);
    expect_in_order(p->a.send_cq, 50);
    expect_bytes(p->b.mr, 0, sent, 50UL * BYTES);
    expect_stat(&p->b, "fabric_tx_packets", 0);
}

/* Returns both devices' accesses to guest memory. */
static uint64_t send_in_rows(Setup setup, uint32_t count, uint32_t row)
{
    g_autoptr(Pair) p = pair_new(setup);
    const uint8_t *sent = end_randomise(&p->a);
    bool is_ud = setup.type == PVRDMA_TYPE_UD;
    uint64_t grh = is_ud ? RDMA_GRH_BYTES : 0, accesses = 0;
    PvrdmaSendWqe wqe =
        is_ud ? datagram_to(&p->b, setup.gid) : wqe_to(&p->b, PVRDMA_WQE_SEND);

    for (SimNode *node = p->sim->nodes; node < p->sim->nodes + 2; node++) {
        pvrdma_set_ram(node->pv, NULL, 0, false);
        node->dma_accesses = 0;
    }
    for (wqe.wr_id = 0; wqe.wr_id < count; wqe.wr_id++) {
        PvrdmaSge from = mr_sge(p->a.mr, wqe.wr_id * BYTES, BYTES);
        PvrdmaSge to = mr_sge(p->b.mr, wqe.wr_id * 100, grh + BYTES);

        qp_post_recv(p->b.qp, wqe.wr_id, 1, &to);
        qp_queue_send(p->a.qp, wqe, &from);
        if ((wqe.wr_id + 1) % row == 0) {
            qp_ring_send(p->a.qp);
            sim_settle(p->sim);
        }
    }
    accesses = p->sim->nodes[0].dma_accesses + p->sim->nodes[1].dma_accesses;
    expect_in_order(p->b.recv_cq, count);
    expect_in_order(p->a.send_cq, count);
    for (uint64_t i = 0; i < count; i++) {
        expect_bytes(p->b.mr, i * 100 + grh, sent + i * BYTES, BYTES);
    }
    return accesses;
}

SHM_TEST(the_slow_path_publishes_its_indices_once_too)
{
    const uint32_t count = 30;
    const Setup setups[] = {
        { .loopback = true },
        { .type = PVRDMA_TYPE_UD },
        { .type = PVRDMA_TYPE_UD, .loopback = true },
        { .extended = true, .unreliable = true },
        { .extended = true, .unreliable = true, .loopback = true },
    };

    /* A message alone also moves the index of two work queues and two CQs. */
    for (size_t i = 0; i < G_N_ELEMENTS(setups); i++) {
        g_assert_cmpuint(send_in_rows(setups[i], count, 1), >=,
                         send_in_rows(setups[i], count, count) +
                             5UL * (count - 1));
    }
}

SHM_TEST(a_batch_can_overflow_its_cq_and_the_ack_words)
{
    const uint32_t count = FABRIC_ACK_WORDS + 100;
    g_autoptr(Pair) p = pair_new((Setup){ .depth = 1024, .cq_depth = 8 });
    const uint8_t *sent = end_randomise(&p->a);

    queue_sends(p, count);
    for (int i = 0; i < 3; i++) {
        qp_ring_send(p->a.qp);
    }
    sim_settle(p->sim);
    expect_in_order(p->b.recv_cq, count);
    expect_in_order(p->a.send_cq, count);
    expect_bytes(p->b.mr, 0, sent, (size_t)count * BYTES);
    expect_stat(&p->a, "tx_retransmits", 0);
}

/* Slots that wake nobody would fill the ring of a peer that sleeps. */
SHM_TEST(an_empty_send_queue_takes_no_slot)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    qp_ring_send(p->a.qp);
    g_assert_cmpuint(p->a.node->shm->writers[FABRIC_PRIORITY].produced, ==, 0);
}

SHM_TEST(only_a_message_that_was_placed_gets_its_word)
{
    for (int gone = 0; gone < 2; gone++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        Pair *refused = pair_branch(p);
        const uint8_t *sent = end_randomise(&p->a);

        g_assert_true(!gone || qp_move(refused->b.qp, PVRDMA_STATE_RESET));
        for (int i = 0; i < 2; i++) {
            post(&refused->a, wqe_to(&refused->b, PVRDMA_WQE_SEND), BYTES);
            queue_sends(p, 3);
            qp_ring_send(p->a.qp);
        }
        sim_settle(p->sim);
        for (int i = 0; i < 6; i++) {
            g_assert_cmpuint(expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS).qp,
                             ==, p->a.qp->handle);
        }
        expect_no_cqe(p->a.send_cq);
        expect_stat(&p->a, "timeouts", 0);
        expect_bytes(p->b.mr, 0, sent, 3UL * BYTES);
    }
}

SHM_TEST(a_word_does_not_overtake_a_read)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    const uint8_t *read = end_randomise(&p->b);
    PvrdmaSendWqe write = wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE);

    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), 20000);
    write.wr.rdma.remote_addr += 30000;
    post(&p->a, write, BYTES);
    for (int i = 0; i < 2; i++) {
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    }
    expect_bytes(p->a.mr, 0, read, 20000);
    expect_stat(&p->a, "rx_missed_responses", 0);
}

SHM_TEST(a_send_completes_before_the_reply_to_it)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    PvrdmaCqe cqe;

    sim_settle(p->sim);
    p->a.node->deaf = true;
    post_recv(&p->a, 0, BYTES);
    queue_sends(p, 1);
    qp_ring_send(p->a.qp);
    expect_in_order(p->b.recv_cq, 1);
    post(&p->b, wqe_to(&p->a, PVRDMA_WQE_SEND), BYTES);
    g_assert_true(cq_poll(p->a.recv_cq, &cqe));
    g_assert_cmpuint(ring_count(&p->a.send_cq->ring), ==, 1);
}

SHM_TEST(a_qp_without_its_address_takes_no_word)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    sim_settle(p->sim);
    p->a.node->deaf = true;
    queue_sends(p, 1);
    qp_ring_send(p->a.qp);
    g_assert_true(
        driver_try(p->a.driver,
                   (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_DESTROY_BIND,
                                    .destroy_bind.index = GID_IPV4 },
                   NULL));
    expect_in_order(p->b.recv_cq, 1);
    expect_no_cqe(p->a.send_cq);
}

SHM_TEST(a_peer_can_acknowledge_only_what_it_was_sent)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    uint32_t *words = p->a.node->shm->writers[0].memory->acks;

    sim_settle(p->sim);
    p->b.node->deaf = true;
    queue_sends(p, 2);
    qp_ring_send(p->a.qp);
    fill_random(p->sim, words, FABRIC_ACK_WORDS * sizeof(*words));
    expect_no_cqe(p->a.send_cq);
    for (uint32_t i = 0; i < FABRIC_ACK_WORDS; i++) {
        words[i] = 2 * (i + 1) + 1;
    }
    queue_sends(p, 1);
    expect_in_order(p->a.send_cq, 2);
    expect_no_cqe(p->a.send_cq);
}

SHM_TEST(a_key_that_has_just_served_is_still_checked)
{
    enum {
        DEREGISTERED,
        PAST_END,
        BEFORE_START,
        NO_RIGHT,
        CASES
    };

    for (int i = 0; i < 2 * CASES; i++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        bool remote = i / CASES;
        End *end = remote ? &p->b : &p->a;
        PvrdmaSendWqe wqe;
        PvrdmaSge sge;
        int64_t shift = i % CASES == PAST_END     ? BYTES + 1 :
                        i % CASES == BEFORE_START ? -1 :
                                                    0;

        if (i == NO_RIGHT) {
            continue; /* any region may be read */
        }
        end->mr = mr_new(end->owner, 2UL * BYTES, 100,
                         i % CASES == NO_RIGHT ? PVRDMA_RIGHT_LOCAL_WRITE :
                                                 ALL_RIGHTS);
        wqe = wqe_to(&p->b, i % CASES == NO_RIGHT ? PVRDMA_WQE_SEND :
                                                    PVRDMA_WQE_RDMA_WRITE);
        post_recv(&p->b, 0, BYTES);
        post(&p->a, wqe, BYTES);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);

        if (i % CASES == DEREGISTERED) {
            g_assert_true(driver_destroy(end->driver, PVRDMA_COMMAND_DESTROY_MR,
                                         end->mr->handle));
        }
        wqe.opcode = PVRDMA_WQE_RDMA_WRITE;
        wqe.wr.rdma.remote_addr += remote ? shift : 0;
        sge = mr_sge(p->a.mr, remote ? 0 : shift, BYTES);
        qp_post_send(p->a.qp, wqe, &sge);
        expect_cqe(p->a.send_cq, remote ? PVRDMA_STATUS_REM_ACCESS_ERR :
                                          PVRDMA_STATUS_LOC_PROT_ERR);
    }
}

SHM_TEST(a_new_memory_map_takes_effect_between_two_messages)
{
    for (int side = 0; side < 2; side++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        SimNode *node = &p->sim->nodes[side];
        uint64_t before;

        queue_sends(p, 2);
        qp_ring_send(p->a.qp);
        expect_in_order(p->a.send_cq, 2);
        pvrdma_set_ram(node->pv, NULL, 0, false);
        before = node->dma_accesses;
        queue_sends(p, 1);
        qp_ring_send(p->a.qp);
        expect_in_order(p->a.send_cq, 1);
        /* The tail, the WQE, the payload, the head, the CQE and its index. */
        g_assert_cmpuint(node->dma_accesses - before, >=, 6);
    }
}

TEST(an_srqs_limit_counts_receives_posted_since_the_last_look)
{
    g_autoptr(Pair) p = pair_new((Setup){ .srq = true });
    Queue *srq = p->b.qp->srq;

    queue_sends(p, 1);
    for (int i = 0; i < 3; i++) {
        post_recv(&p->b, 0, BYTES);
    }
    qp_ring_send(p->a.qp);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    for (int i = 0; i < 2; i++) {
        post_recv(&p->b, 0, BYTES);
    }
    driver_run(p->b.driver,
               (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_MODIFY_SRQ,
                                .modify_srq = { srq->handle,
                                                PVRDMA_SRQ_MASK_LIMIT,
                                                { .srq_limit = 4 } } });
    for (int left = 4; left >= 3; left--) {
        expect_no_event(p->b.driver);
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), BYTES);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    }
    expect_event(p->b.driver, PVRDMA_ASYNC_SRQ_LIMIT_REACHED, srq->handle);
}
