/*
 * A send queue's doorbell, and when the extended provider may leave it out.
 *
 * A vCPU that rings several times in a row, and waits for nothing in between,
 * has a stream. The device then suppresses those QPs' doorbells, and takes
 * their requests in batches. The stream ends when the vCPU polls or arms a CQ.
 * If it does neither, a timer takes the requests, and ends a stream that has
 * slowed.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_send_doorbell.h"

#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_work.h"

#define USUAL_ROW 4U
/* A stream goes on if its timer finds this many requests. */
#define LEAST_BATCH 8U
/* A shorter stream has not saved the time that its timer cost. */
#define LONG_STREAM 32U
/* In doorbells. */
#define LONGEST_BACKOFF 256U

/* The timer wakes the engine during a stream, which must cost little of it. */
#define DELAY_PER_WAKE_UP 8
#define SHORTEST_DELAY_NS 20000
#define LONGEST_DELAY_NS 4000000
/*
 * The delay must also cover the end of one doorbell and the start of the next.
 */
#define SLOW_DOORBELL_FACTOR 4

static void start_timer(RdmaDevice *dev, RdmaStream *stream)
{
    int64_t delay = MAX(DELAY_PER_WAKE_UP * RDMA_LOAD(dev->polling.wake_ns),
                        SHORTEST_DELAY_NS);

    delay *= dev->polling.slow_doorbells ? SLOW_DOORBELL_FACTOR : 1;
    rdma_timer_start(&dev->timers, &stream->timer,
                     MIN(delay, LONGEST_DELAY_NS));
}

/* Returns how many requests it found. */
static uint32_t take_requests(RdmaStream *stream, bool ends)
{
    RdmaDevice *dev = stream->dev;
    uint32_t before = rdma_thread(dev)->requests, found;

    for (uint32_t i = 0; i < stream->count; i++) {
        RdmaQp *qp = rdma_table_get(&dev->qps, stream->qps[i]);

        /* A reset, or a command that waited, may have destroyed the QP. */
        if (qp && qp->pd->context->extended) {
            if (ends) {
                dev->guest_ops->suppress_send_notify(qp, false);
            }
            rdma_qp_send_posted(qp);
        }
    }
    found = rdma_thread(dev)->requests - before;
    RDMA_STORE(stream->taken, stream->taken + found);
    return found;
}

/* After a stream that saved doorbells, the next starts at its first request. */
static void end(RdmaStream *stream)
{
    take_requests(stream, true);
    rdma_timer_stop(&stream->timer);
    RDMA_STORE(stream->count, 0);
    RDMA_STORE(stream->row, 0);
    stream->row_needed = stream->taken >= USUAL_ROW ? 1 : USUAL_ROW;
    stream->backoff = stream->taken >= LONG_STREAM ? 0 : stream->backoff;
}

static void timer_expired(void *opaque)
{
    RdmaStream *stream = opaque;

    if (take_requests(stream, false) >= LEAST_BATCH) {
        start_timer(stream->dev, stream);
        return;
    }
    rdma_thread(stream->dev)->stats[RDMA_STAT_stream_timeouts]++;
    stream->backoff = CLAMP(2 * stream->backoff, USUAL_ROW, LONGEST_BACKOFF);
    end(stream);
    stream->backoff_left = stream->backoff;
}

void rdma_streams_init(RdmaDevice *dev)
{
    for (size_t i = 0; i < RDMA_THREADS; i++) {
        RdmaStream *stream = &dev->streams[i];

        stream->dev = dev;
        stream->row_needed = USUAL_ROW;
        rdma_timer_init(&stream->timer, &stream->lock, timer_expired, stream);
    }
}

static bool has_qp(const RdmaStream *stream, const RdmaQp *qp)
{
    for (uint32_t i = 0; i < stream->count; i++) {
        if (stream->qps[i] == qp->handle) {
            return true;
        }
    }
    return false;
}

static void add_qp(RdmaStream *stream, RdmaQp *qp)
{
    if (!stream->count) {
        start_timer(qp->dev, stream);
    }
    stream->qps[stream->count] = qp->handle;
    RDMA_STORE(stream->count, stream->count + 1);
    qp->dev->guest_ops->suppress_send_notify(qp, true);
}

/* Rules and check-buffers=on act on a request when it is posted. */
static bool may_suppress(const RdmaDevice *dev)
{
    return !dev->faults.active && !dev->checks_buffers && !dev->paused;
}

static RDMA_APART void ring_extended(RdmaQp *qp)
{
    RdmaDevice *dev = qp->dev;
    RdmaStream *stream = &dev->streams[rdma_thread_index];
    /* A process can wait for a WRITE without a poll, by watching its buffer. */
    bool answers = RDMA_TAKE(qp->was_written);

    rdma_lock(&stream->lock);
    RDMA_STORE(stream->row, answers ? 0 : stream->row + 1);
    if (has_qp(stream, qp)) {
        take_requests(stream, false);
        start_timer(dev, stream);
    } else {
        rdma_qp_send_posted(qp);
        if (!stream->count) {
            RDMA_STORE(stream->taken, 0);
        }
        if (stream->backoff_left) {
            stream->backoff_left--;
        } else if (stream->row >= stream->row_needed &&
                   stream->count < RDMA_STREAM_QPS && may_suppress(dev)) {
            add_qp(stream, qp);
        }
    }
    rdma_unlock(&stream->lock);
}

void rdma_qp_ring_send(RdmaQp *qp)
{
    if (qp->pd->context->extended) {
        ring_extended(qp);
    } else {
        rdma_qp_send_posted(qp);
    }
}

static RDMA_APART void end_now(RdmaStream *stream)
{
    rdma_lock(&stream->lock);
    if (stream->count) {
        end(stream);
    }
    rdma_unlock(&stream->lock);
}

void rdma_stream_end(RdmaDevice *dev)
{
    RdmaStream *stream = &dev->streams[rdma_thread_index];

    RDMA_SET(stream->row, 0);
    if (RDMA_LOAD(stream->count) && !dev->paused) {
        end_now(stream);
    }
}

bool rdma_stream_was_long(const RdmaDevice *dev)
{
    return RDMA_LOAD(dev->streams[rdma_thread_index].taken) >= LONG_STREAM;
}

void rdma_streams_end_all(RdmaDevice *dev)
{
    for (size_t i = 0; i < RDMA_THREADS && !dev->paused; i++) {
        end_now(&dev->streams[i]);
    }
}

void rdma_streams_resume(RdmaDevice *dev)
{
    RdmaQp *qp;

    RDMA_TABLE_FOREACH(qp, &dev->qps) {
        if (qp->backend && qp->pd->context->extended) {
            dev->guest_ops->suppress_send_notify(qp, false);
            rdma_qp_send_posted(qp);
        }
    }
}
