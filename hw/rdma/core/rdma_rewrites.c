/*
 * The writes that the host has yet to repeat, and the completions behind them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_rewrites.h"

#include "rdma_budget.h"
#include "rdma_cq.h"
#include "rdma_device.h"
#include "rdma_qp.h"

/* A gibibyte of single pages. Only a host that has stopped gets this far. */
#define MAX_ENTRIES (1U << 18)
#define MAX_SPAN_BYTES (128U * 1024)

typedef struct Entry {
    GList link;
    RdmaQp *qp; /* NULL for a span */
    RdmaCq *cq;
    RdmaCompletion wc;
    RdmaDmaSpan span;
    bool taken; /* by the host */
} Entry;

static bool append(RdmaDevice *dev, Entry entry)
{
    RdmaRewrites *rewrites = &dev->rewrites;
    Entry *copy =
        rewrites->queue.length < MAX_ENTRIES ? RDMA_NEW(dev, Entry, 1) : NULL;

    if (copy) {
        *copy = entry;
        copy->link.data = copy;
        g_queue_push_tail_link(&rewrites->queue, &copy->link);
        RDMA_STORE(rewrites->pending, true);
    }
    return copy;
}

static void drop(RdmaRewrites *rewrites, Entry *entry)
{
    g_queue_unlink(&rewrites->queue, &entry->link);
    RDMA_STORE(rewrites->pending, rewrites->queue.length > 0);
    g_free(entry);
}

RDMA_APART bool rdma_rewrites_add(RdmaDevice *dev, uint64_t addr, size_t len)
{
    RdmaRewrites *rewrites = &dev->rewrites;
    bool added = true, first;
    Entry *last;

    rdma_lock(&rewrites->lock);
    last = g_queue_peek_tail(&rewrites->queue);
    first = !last;
    if (last && !last->qp && !last->taken &&
        last->span.addr + last->span.bytes == addr &&
        last->span.bytes + len <= MAX_SPAN_BYTES) {
        last->span.bytes += len;
    } else {
        added = append(dev, (Entry){ .span = { addr, len } });
    }
    rdma_unlock(&rewrites->lock);
    if (first) {
        dev->host_ops->schedule(dev->host);
    }
    return added;
}

RDMA_APART bool rdma_rewrites_hold(RdmaCq *cq, RdmaQp *qp,
                                   const RdmaCompletion *wc)
{
    RdmaDevice *dev = qp->dev;
    bool held;

    rdma_lock(&dev->rewrites.lock);
    held = append(dev, (Entry){ .qp = qp, .cq = cq, .wc = *wc });
    rdma_unlock(&dev->rewrites.lock);
    return held;
}

void rdma_rewrites_purge(RdmaDevice *dev, const RdmaQp *qp)
{
    for (GList *link = dev->rewrites.queue.head, *next; link; link = next) {
        Entry *entry = link->data;

        next = link->next;
        if (!qp || entry->qp == qp) {
            drop(&dev->rewrites, entry);
        }
    }
}

size_t rdma_rewrites_next(RdmaDevice *dev, RdmaDmaSpan *spans, size_t most)
{
    RdmaRewrites *rewrites = &dev->rewrites;
    size_t count = 0;
    Entry *entry;

    if (dev->paused) {
        return 0;
    }
    while ((entry = g_queue_peek_head(&rewrites->queue)) &&
           (entry->qp || entry->taken)) {
        if (entry->qp && !rdma_cq_push(entry->cq, entry->qp, &entry->wc, 1)) {
            rdma_qp_fail_later(entry->qp);
        }
        drop(rewrites, entry);
    }
    for (GList *link = rewrites->queue.head; link && count < most;
         link = link->next) {
        entry = link->data;
        if (!entry->qp) {
            entry->taken = true;
            spans[count++] = entry->span;
        }
    }
    return count;
}
