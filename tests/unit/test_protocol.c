/*
 * The RC protocol, packet by packet, against a peer played by hand.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "protocol"
#define MTU 1024

static Pair *cut_pair(void)
{
    Pair *p = pair_new((Setup){ .unconnected = true });

    p->sim->cut = true;
    return p;
}

static Pair *connected(Pair *p)
{
    pair_connect(p);
    return p;
}

/* A request to b, aimed at its region. */
static RocePacket request(Pair *p, RoceKind kind, unsigned position,
                          uint32_t psn, uint32_t length, uint32_t dma_length)
{
    return (RocePacket){ .kind = kind,
                         .position = position,
                         .psn = psn,
                         .ack_request = true,
                         .length = length,
                         .addr = p->b.mr->iova,
                         .rkey = p->b.mr->key,
                         .dma_length = dma_length,
                         .swap_or_add = 5 };
}

static void to_b(Pair *p, RocePacket pkt)
{
    inject(&p->a, &p->b, pkt);
}

static void ack_to_a(Pair *p, uint32_t psn, uint8_t syndrome)
{
    inject(&p->b, &p->a,
           (RocePacket){ .kind = ROCE_ACK,
                         .position = ROCE_ONLY,
                         .psn = psn,
                         .syndrome = syndrome });
}

static void data_to_a(Pair *p, unsigned position, uint32_t psn, uint32_t length)
{
    inject(&p->b, &p->a,
           (RocePacket){ .kind = ROCE_READ_RESPONSE,
                         .position = position,
                         .psn = psn,
                         .length = length });
}

static void expect_ack(Pair *p, uint32_t psn, uint8_t syndrome)
{
    g_assert_cmphex(expect_packet(p->sim, ROCE_ACK, psn).syndrome, ==,
                    syndrome);
    expect_silence(p->sim);
}

static void expect_writes(Pair *p, uint32_t first, uint32_t end)
{
    for (uint32_t psn = first; psn < end; psn++) {
        expect_packet(p->sim, ROCE_WRITE, psn);
    }
    expect_silence(p->sim);
}

TEST(acks_coalesce_and_a_gap_gets_one_nak)
{
    g_autoptr(Pair) p = connected(cut_pair());

    for (uint32_t psn = 0; psn < 10; psn++) {
        to_b(p, request(p, ROCE_WRITE, ROCE_ONLY, psn, 4, 4));
    }
    g_assert_cmpuint(expect_packet(p->sim, ROCE_ACK, 9).msn, ==, 10);
    to_b(p, request(p, ROCE_WRITE, ROCE_ONLY, 11, 4, 4));
    expect_ack(p, 10, ROCE_NAK_SEQUENCE);
    to_b(p, request(p, ROCE_WRITE, ROCE_ONLY, 12, 4, 4));
    expect_silence(p->sim);

    /* A duplicate is acknowledged, and not executed. */
    to_b(p, request(p, ROCE_WRITE, ROCE_ONLY, 3, 8, 8));
    expect_ack(p, 9, ROCE_ACK_NO_CREDITS);
    expect_bytes(p->b.mr, 0, "\xee\xee\xee\xee\0\0\0", 8);
}

TEST(duplicate_atomic_gets_the_saved_answer)
{
    g_autoptr(Pair) p = connected(cut_pair());
    static const uint32_t psns[] = { 0, 1, 0, 1 };
    const uint64_t total = 10;

    for (size_t i = 0; i < G_N_ELEMENTS(psns); i++) {
        to_b(p, request(p, ROCE_FETCH_ADD, ROCE_ONLY, psns[i], 0, 0));
        g_assert_cmpuint(
            expect_packet(p->sim, ROCE_ATOMIC_ACK, psns[i]).original, ==,
            psns[i] * 5ULL);
    }
    expect_bytes(p->b.mr, 0, &total, sizeof(total));
}

TEST(duplicate_read_resumes_and_acks_wait_behind_it)
{
    g_autoptr(Pair) p = connected(cut_pair());
    uint8_t *data = end_randomise(&p->b);
    RocePacket again = request(p, ROCE_READ_REQUEST, ROCE_ONLY, 1, 0, MTU + 7),
               found;

    to_b(p, request(p, ROCE_READ_REQUEST, ROCE_ONLY, 0, 0, 2 * MTU + 7));
    to_b(p, request(p, ROCE_WRITE, ROCE_ONLY, 3, 0, 0));
    for (uint32_t psn = 0; psn < 3; psn++) {
        g_assert_cmpuint(expect_packet(p->sim, ROCE_READ_RESPONSE, psn).opcode,
                         ==, 0x0d + psn);
    }
    expect_ack(p, 3, ROCE_ACK_NO_CREDITS);

    again.addr += MTU;
    to_b(p, again);
    found = expect_packet(p->sim, ROCE_READ_RESPONSE, 1);
    g_assert_cmpuint(found.position, ==, ROCE_FIRST);
    g_assert_cmpmem(found.payload.at, found.length, data + MTU, MTU);
    g_assert_cmpuint(expect_packet(p->sim, ROCE_READ_RESPONSE, 2).length, ==,
                     7);

    /* A duplicate gets no more than the original could. */
    again.dma_length = 3 * MTU;
    to_b(p, again);
    again.dma_length = MTU;
    again.rkey++;
    to_b(p, again);
    expect_silence(p->sim);
    expect_state(&p->b, PVRDMA_STATE_RTS);
}

TEST(read_of_a_region_that_goes_is_an_error_only_until_answered)
{
    for (int answered = 0; answered <= 1; answered++) {
        g_autoptr(Pair) p = connected(cut_pair());
        RocePacket read = request(p, ROCE_READ_REQUEST, ROCE_ONLY, 0, 0, 8);

        if (answered) {
            to_b(p, read);
            expect_packet(p->sim, ROCE_READ_RESPONSE, 0);
        }
        to_b(p, read);
        g_assert_true(driver_destroy(p->b.driver, PVRDMA_COMMAND_DESTROY_MR,
                                     p->b.mr->handle));
        if (!answered) {
            expect_packet(p->sim, ROCE_ACK, 0);
        }
        expect_silence(p->sim);
        expect_state(&p->b, answered ? PVRDMA_STATE_RTS : PVRDMA_STATE_ERR);
        expect_stat(&p->b, "bad_remote_keys", !answered);
    }
}

TEST(too_many_reads)
{
    g_autoptr(Pair) p = connected(cut_pair());

    for (uint32_t psn = 0; psn <= 16; psn++) {
        to_b(p, request(p, ROCE_READ_REQUEST, ROCE_ONLY, psn, 0, 1));
    }
    for (uint32_t psn = 0; psn < 16; psn++) {
        expect_packet(p->sim, ROCE_READ_RESPONSE, psn);
    }
    expect_ack(p, 16, ROCE_NAK_INVALID_REQUEST);
}

TEST(saved_answers_survive_a_deeper_limit)
{
    g_autoptr(Pair) p = connected(cut_pair());

    for (uint32_t psn = 0; psn < 20; psn++) {
        to_b(p, request(p, ROCE_FETCH_ADD, ROCE_ONLY, psn, 0, 0));
        expect_packet(p->sim, ROCE_ATOMIC_ACK, psn);
    }
    g_assert_true(qp_move(p->b.qp, PVRDMA_STATE_SQD));
    g_assert_true(qp_modify(p->b.qp, PVRDMA_MASK_MAX_DEST_RD_ATOMIC,
                            (PvrdmaQpAttr){ .max_dest_rd_atomic = 128 }));
    for (uint32_t psn = 131; psn >= 4; psn--) {
        /* 112 new ones, then the 16 that were saved. */
        to_b(p, request(p, ROCE_FETCH_ADD, ROCE_ONLY,
                        psn < 20 ? psn : 151 - psn, 0, 0));
    }
    for (uint32_t psn = 4; psn < 132; psn++) {
        g_assert_cmpuint(expect_packet(p->sim, ROCE_ATOMIC_ACK, psn).original,
                         ==, psn * 5ULL);
    }
}

TEST(invalid_requests)
{
    /* With `begun`, a WRITE of 2 * MTU + 1 has sent its first packet. */
    static const struct {
        bool begun;
        RoceKind kind;
        unsigned position;
        uint32_t length, dma_length;
    } cases[] = {
        { false, ROCE_SEND, ROCE_MIDDLE, MTU, 0 },
        { false, ROCE_WRITE, ROCE_LAST, 4, 0 },
        { false, ROCE_SEND, ROCE_FIRST, MTU - 4, 0 },
        { false, ROCE_SEND, ROCE_ONLY, MTU + 1, 0 },
        { false, ROCE_WRITE, ROCE_ONLY, 8, 4 },
        { false, ROCE_WRITE, ROCE_ONLY, 4, 8 },
        { false, ROCE_WRITE, ROCE_FIRST, MTU, MTU },
        { false, ROCE_READ_REQUEST, ROCE_ONLY, 4, 4 },
        { false, ROCE_READ_REQUEST, ROCE_ONLY, 0, UINT32_MAX },
        { true, ROCE_WRITE, ROCE_ONLY, 4, 4 },
        { true, ROCE_SEND, ROCE_MIDDLE, MTU, 0 },
        { true, ROCE_WRITE, ROCE_LAST, MTU, 0 },
        { true, ROCE_READ_REQUEST, ROCE_ONLY, 0, 4 },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Pair) p = connected(cut_pair());

        if (cases[i].begun) {
            to_b(p, request(p, ROCE_WRITE, ROCE_FIRST, 0, MTU, 2 * MTU + 1));
        }
        to_b(p, request(p, cases[i].kind, cases[i].position, cases[i].begun,
                        cases[i].length, cases[i].dma_length));
        expect_ack(p, cases[i].begun, ROCE_NAK_INVALID_REQUEST);
        expect_event(p->b.driver, PVRDMA_ASYNC_QP_REQ_ERR, p->b.qp->handle);
        expect_stat(&p->b, "rx_invalid_requests", 1);
    }
}

NETDEV_TEST(window_and_sequence_nak)
{
    g_autoptr(Pair) p = connected(cut_pair());

    for (int i = 0; i < 3; i++) {
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 64 * MTU);
    }
    expect_writes(p, 0, 128);
    ack_to_a(p, 128, 0); /* never sent */
    expect_stat(&p->a, "rx_drop_stale", 1);
    ack_to_a(p, 9, 0);
    expect_writes(p, 128, 138);

    /* The second comes before any repeat has left, so it is no news. */
    ack_to_a(p, 70, ROCE_NAK_SEQUENCE);
    ack_to_a(p, 70, ROCE_NAK_SEQUENCE);
    expect_writes(p, 70, 3 * 64);
    /* This one says that the repeat was lost too. */
    ack_to_a(p, 70, ROCE_NAK_SEQUENCE);
    expect_packet(p->sim, ROCE_WRITE, 70);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_no_cqe(p->a.send_cq);
}

NETDEV_TEST(full_link_stops_the_sender)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    p->sim->link_capacity = 5;
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
    sim_run_for(p->sim, 0);
    expect_stat(&p->a, "tx_packets", 5);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
}

NETDEV_TEST(loopback_does_not_wait_for_the_link)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Pair *local;

    /* With no room, the link is full after one frame and stays so. */
    p->sim->link_capacity = 0;
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), END_BYTES);
    p->b = p->a;
    local = pair_branch(p);
    post(&local->a, wqe_to(&local->b, PVRDMA_WQE_RDMA_READ), END_BYTES);
    g_assert_cmpuint(expect_cqe(p->a.send_cq, 0).qp, ==, local->a.qp->handle);
    expect_stat(&p->a, "tx_packets", 1);
}

TEST(timeouts_and_the_retry_limit)
{
    g_autoptr(Pair) p = cut_pair();
    static const int waits[] = { 1, 2, 4, 4 };

    p->a.attr.retry_cnt = 3;
    post(&connected(p)->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
    for (size_t i = 0; i < G_N_ELEMENTS(waits); i++) {
        sim_run_for(p->sim, waits[i] * TIMEOUT_NS - 1);
        expect_writes(p, 0, 1);
        expect_no_cqe(p->a.send_cq);
        sim_run_for(p->sim, 1);
    }
    expect_silence(p->sim);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_RETRY_EXC_ERR);
    expect_stat(&p->a, "timeouts", 4);
}

TEST(timeout_zero_waits_for_ever)
{
    g_autoptr(Pair) p = cut_pair();

    p->a.attr.timeout = 0;
    post(&connected(p)->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
    sim_run_for(p->sim, 100000 * SIM_MS);
    expect_writes(p, 0, 1);
}

TEST(rnr_waits_and_gives_up)
{
    g_autoptr(Pair) p = cut_pair();

    p->sim->cut = false;
    p->a.attr.rnr_retry = 2;
    p->b.attr.min_rnr_timer = 20; /* 10.24 ms */
    post(&connected(p)->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 3 * MTU);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_RNR_RETRY_EXC_ERR);
    g_assert_cmpint(p->sim->now / 100000, ==, 204);
    expect_stat(&p->b, "tx_rnr_naks", 3);
    expect_stat(&p->b, "tx_sequence_naks", 0);
    expect_state(&p->b, PVRDMA_STATE_RTS);
}

TEST(rnr_retry_seven_is_for_ever)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE_WITH_IMM), 3 * MTU);
    sim_run_for(p->sim, 1000 * SIM_MS);
    g_assert_cmpuint(sim_stat(p->a.node, "rx_rnr_naks"), >, 300);
    post_recv(&p->b, 1, 0);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpuint(expect_cqe(p->b.recv_cq, 0).byte_len, ==, 3ULL * MTU);
}

TEST(outstanding_reads_are_limited)
{
    g_autoptr(Pair) p = cut_pair();

    p->a.attr.max_rd_atomic = 2;
    connected(p);
    for (int i = 0; i < 3; i++) {
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), 4);
    }
    expect_packet(p->sim, ROCE_READ_REQUEST, 0);
    expect_packet(p->sim, ROCE_READ_REQUEST, 1);
    expect_silence(p->sim);
    data_to_a(p, ROCE_ONLY, 0, 4);
    expect_packet(p->sim, ROCE_READ_REQUEST, 2);
}

TEST(ack_cannot_stand_in_for_read_data)
{
    g_autoptr(Pair) p = connected(cut_pair());
    RocePacket again;

    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), 2 * MTU);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
    expect_packet(p->sim, ROCE_READ_REQUEST, 0);
    expect_writes(p, 2, 3);
    data_to_a(p, ROCE_FIRST, 0, MTU);
    ack_to_a(p, 2, 0);
    expect_no_cqe(p->a.send_cq);
    again = expect_packet(p->sim, ROCE_READ_REQUEST, 1);
    g_assert_cmphex(again.addr, ==, p->b.mr->iova + MTU);
    g_assert_cmpuint(again.dma_length, ==, MTU);
}

TEST(bad_responses)
{
    for (int spoil = 0; spoil < 5; spoil++) {
        g_autoptr(Pair) p = connected(cut_pair());

        post(&p->a,
             wqe_to(&p->b, spoil == 0 ? PVRDMA_WQE_RDMA_WRITE :
                           spoil == 1 ? PVRDMA_WQE_ATOMIC_CMP_AND_SWP :
                                        PVRDMA_WQE_RDMA_READ),
             8);
        if (spoil == 4) {
            ack_to_a(p, 0, 0x7f);
        } else {
            data_to_a(p, spoil == 2 ? ROCE_FIRST : ROCE_ONLY, 0,
                      spoil == 3 ? 12 : 8);
        }
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_BAD_RESP_ERR);
        expect_bytes(p->a.mr, 0, "\0\0\0\0\0\0\0\0\0\0\0", 12);
    }
}

/* Soft-RoCE would complete the READ, though its data had been lost. */
TEST(duplicate_send_is_not_acknowledged_with_a_later_reads_psn)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    RocePacket write = { .kind = ROCE_WRITE, .position = ROCE_ONLY };

    p->sim->cut = true;
    inject(&p->a, &p->b, write);
    inject(&p->a, &p->b,
           (RocePacket){
               .kind = ROCE_READ_REQUEST, .position = ROCE_ONLY, .psn = 1 });
    expect_packet(p->sim, ROCE_READ_RESPONSE, 1);
    inject(&p->a, &p->b, write);
    expect_packet(p->sim, ROCE_ACK, 0);
}
