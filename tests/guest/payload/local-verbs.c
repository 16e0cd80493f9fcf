/*
 * Checks the extended provider's verbs that involve no peer: queries, limits,
 * an SRQ's size, and a CQ's size, timestamps and moderation.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "connect.h"

static struct ibv_pd *pd;
static struct ibv_comp_channel *channel;
static struct ibv_cq_ex *cq_ex;
static struct ibv_cq *cq;
static uint64_t posted, polled;

static struct ibv_qp *new_qp(uint32_t inline_bytes, bool signal_all)
{
    return ibv_create_qp(
        pd, &(struct ibv_qp_init_attr){ .send_cq = cq,
                                        .recv_cq = cq,
                                        .cap = { 100, 5, 3, 2, inline_bytes },
                                        .qp_type = IBV_QPT_RC,
                                        .sq_sig_all = signal_all });
}

static struct ibv_qp *looped_qp(void)
{
    struct ibv_qp *qp = new_qp(0, true);

    EXPECT(qp);
    connect_qp(qp, address_of(qp), 18);
    return qp;
}

/* Empty WRITEs, which have completed when this returns. */
static void complete(struct ibv_qp *qp, int count)
{
    while (count--) {
        post_send(qp, (struct ibv_sge){ 0 },
                  (struct ibv_send_wr){ .wr_id = posted++,
                                        .opcode = IBV_WR_RDMA_WRITE });
    }
    usleep(5000);
}

/* Returns the last one's timestamp. */
static uint64_t take(int count)
{
    uint64_t timestamp = 0;

    while (count--) {
        while (ibv_start_poll(cq_ex, &(struct ibv_poll_cq_attr){ 0 })) {
        }
        EXPECT(!cq_ex->status && cq_ex->wr_id == polled++);
        timestamp = ibv_wc_read_completion_ts(cq_ex);
        ibv_end_poll(cq_ex);
    }
    return timestamp;
}

static uint64_t device_time(void)
{
    struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

    EXPECT(!ibv_query_rt_values_ex(pd->context, &values));
    return values.raw_clock.tv_nsec;
}

static void check_queries(void)
{
    struct ibv_qp *qp = new_qp(600, false);
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;
    Address self;

    EXPECT(qp && !ibv_query_qp(qp, &attr, IBV_QP_CAP, &init));
    EXPECT(init.cap.max_send_wr == 128 && init.cap.max_recv_wr == 8 &&
           init.cap.max_send_sge == 3 && init.cap.max_recv_sge == 2 &&
           init.cap.max_inline_data >= 600 && !init.sq_sig_all);
    self = address_of(qp);
    connect_qp(qp, self, 18);
    EXPECT(!ibv_query_qp(qp, &attr, IBV_QP_AV | IBV_QP_TIMEOUT, &init));
    EXPECT(attr.timeout == 18 && attr.ah_attr.is_global &&
           attr.ah_attr.grh.sgid_index == GID_INDEX &&
           !memcmp(&attr.ah_attr.grh.dgid, &self.gid, sizeof(self.gid)));
    EXPECT(!ibv_destroy_qp(qp));
    EXPECT(!new_qp(init.cap.max_inline_data + 1, false) && errno == EINVAL);
}

static void check_resizing(struct ibv_qp *qp)
{
    complete(qp, 7);
    take(4);
    complete(qp, 4);
    EXPECT(ibv_resize_cq(cq, 2) == EINVAL);
    EXPECT(!ibv_resize_cq(cq, 100) && cq->cqe >= 100);
    complete(qp, 90);
    take(95);
    EXPECT(!ibv_resize_cq(cq, 8) && cq->cqe == 8);
    take(2);
}

static int resize_srq(struct ibv_srq *srq, uint32_t max_wr)
{
    return ibv_modify_srq(srq, &(struct ibv_srq_attr){ .max_wr = max_wr },
                          IBV_SRQ_MAX_WR);
}

/* Returns how many receives there was room for. */
static int fill_srq(struct ibv_srq *srq, struct ibv_recv_wr *next)
{
    struct ibv_recv_wr *bad;
    int count = 0;

    for (; !ibv_post_srq_recv(srq, next, &bad); next->wr_id++) {
        count++;
    }
    return count;
}

static void use_receives(struct ibv_qp *qp, uint64_t first, int count)
{
    for (struct ibv_wc wc; count--; first++) {
        post_send(
            qp, (struct ibv_sge){ 0 },
            (struct ibv_send_wr){ .wr_id = posted++, .opcode = IBV_WR_SEND });
        take(1);
        while (!ibv_poll_cq(qp->recv_cq, 1, &wc)) {
        }
        EXPECT(!wc.status && wc.wr_id == first);
    }
}

static void check_srq_resizing(void)
{
    struct ibv_qp_init_attr init = {
        .send_cq = cq,
        .recv_cq = ibv_create_cq(pd->context, 4, NULL, NULL, 0),
        .srq =
            ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 4, 3 } }),
        .cap = { .max_send_wr = 4, .max_send_sge = 1 },
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = true
    };
    struct ibv_qp *qp = ibv_create_qp(pd, &init);
    struct ibv_recv_wr next = { 0 };
    struct ibv_device_attr device;
    struct ibv_srq_attr attr;

    EXPECT(qp && fill_srq(init.srq, &next) == 4);
    connect_qp(qp, address_of(qp), 18);
    use_receives(qp, 0, 3);
    EXPECT(fill_srq(init.srq, &next) == 3);
    EXPECT(!ibv_query_device(pd->context, &device));
    /* As with ibdev=. */
    if (!(device.device_cap_flags & IBV_DEVICE_SRQ_RESIZE)) {
        EXPECT(resize_srq(init.srq, 100) == EINVAL);
        use_receives(qp, 3, 4);
        return;
    }
    EXPECT(resize_srq(init.srq, 2) == EINVAL && !resize_srq(init.srq, 100));
    EXPECT(!ibv_query_srq(init.srq, &attr) && attr.max_wr == 128);
    EXPECT(fill_srq(init.srq, &next) == 124);
    use_receives(qp, 3, 126);
    EXPECT(!resize_srq(init.srq, 2) && !fill_srq(init.srq, &next));
    use_receives(qp, 129, 2);
}

static void move_to(struct ibv_qp *qp, enum ibv_qp_state state)
{
    EXPECT(!ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = state },
                          IBV_QP_STATE));
}

static void check_purging(struct ibv_qp *qp)
{
    struct ibv_qp *other = looped_qp();
    struct ibv_recv_wr *bad;
    struct ibv_wc wc[3];

    complete(qp, 1);
    complete(other, 2);
    posted -= 2;
    complete(qp, 1);
    move_to(other, IBV_QPS_RESET);
    take(2);
    EXPECT(!ibv_poll_cq(cq, 1, &(struct ibv_wc){ 0 }));

    /* A destroyed QP leaves its successes, but not its flushed receive. */
    connect_qp(other, address_of(other), 18);
    complete(other, 2);
    EXPECT(!ibv_post_recv(other, &(struct ibv_recv_wr){ 0 }, &bad));
    move_to(other, IBV_QPS_ERR);
    EXPECT(!ibv_destroy_qp(other));
    /* Nor does the next QP with that handle purge them. */
    move_to(looped_qp(), IBV_QPS_RESET);
    EXPECT(ibv_poll_cq(cq, 3, wc) == 2);
    EXPECT(!wc[0].status && wc[0].wr_id == polled++ && !wc[1].status &&
           wc[1].wr_id == polled++);
}

static void check_timestamps(struct ibv_qp *qp)
{
    uint64_t before = device_time(), timestamp;

    complete(qp, 1);
    timestamp = take(1);
    EXPECT(before < timestamp && timestamp < device_time());
}

/*
 * The period is the longest that an event waits, and the count ends the wait.
 */
static void check_moderation(struct ibv_qp *qp)
{
    struct ibv_modify_cq_attr attr = { IBV_CQ_ATTR_MODERATE,
                                       { .cq_count = 4, .cq_period = 60000 } };
    struct ibv_cq *woken;
    uint64_t woken_ns;
    void *context;

    EXPECT(!ibv_modify_cq(cq, &attr) && !ibv_req_notify_cq(cq, 0));
    complete(qp, 1);
    EXPECT(!ibv_get_cq_event(channel, &woken, &context) && woken == cq);
    woken_ns = device_time();
    EXPECT(woken_ns - take(1) >= attr.moderate.cq_period * 1000ULL);
    ibv_ack_cq_events(cq, 1);
}

/* The provider rings for a receive only once its QP has failed. */
static void check_flushing(void)
{
    struct ibv_qp *qp = looped_qp();
    struct ibv_recv_wr *bad, wr = { 0 };
    struct ibv_wc wc[3];

    EXPECT(!ibv_post_recv(qp, &wr, &bad));
    move_to(qp, IBV_QPS_ERR);
    EXPECT(!ibv_post_recv(qp, &wr, &bad));
    for (int got = 0; got < 2; got += ibv_poll_cq(cq, 3 - got, wc + got)) {
    }
    EXPECT(wc[0].status == IBV_WC_WR_FLUSH_ERR &&
           wc[1].status == IBV_WC_WR_FLUSH_ERR && !ibv_destroy_qp(qp));
}

int main(void)
{
    struct ibv_cq_init_attr_ex attr = {
        .cqe = 8, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP
    };
    struct ibv_qp *qp;

    pd = open_device();
    EXPECT(attr.channel = channel = ibv_create_comp_channel(pd->context));
    EXPECT(cq_ex = ibv_create_cq_ex(pd->context, &attr));
    cq = ibv_cq_ex_to_cq(cq_ex);
    check_queries();
    qp = looped_qp();
    check_resizing(qp);
    check_srq_resizing();
    check_purging(qp);
    check_flushing();
    check_timestamps(qp);
    check_moderation(qp);
    /* The kernel must be able to clean up after resized queues in use. */
    complete(qp, 3);
    puts("passed");
    return 0;
}
