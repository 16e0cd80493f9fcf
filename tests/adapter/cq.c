/*
 * The strict adapter's completion queues.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "strict_internal.h"

static int set_depth(struct ibv_cq *cq, int depth)
{
    if (depth < 1 || depth > strict_profile(cq->context)->attr.max_cqe) {
        return EINVAL;
    }
    cq->cqe = depth;
    strict_totals.deepest_cq = MAX(strict_totals.deepest_cq, (unsigned)depth);
    return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe,
                             void *cq_context, struct ibv_comp_channel *channel,
                             int comp_vector G_GNUC_UNUSED)
{
    STRICT_LOCK_GUARD();
    StrictCq *cq = STRICT_NEW(StrictCq);

    cq->base = (struct ibv_cq){ .context = context,
                                .channel = channel,
                                .cq_context = cq_context };
    if (set_depth(&cq->base, cqe)) {
        strict_free(cq);
        return strict_refuse(EINVAL);
    }
    return &cq->base;
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
    STRICT_LOCK_GUARD();

    return strict_conditions.resize_fails ? ENOMEM : set_depth(cq, cqe);
}

static StrictEvents *channel_of(const struct ibv_cq *cq)
{
    return &((StrictChannel *)cq->channel)->events;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    STRICT_LOCK_GUARD();

    if (((StrictCq *)cq)->users) {
        return EBUSY;
    }
    if (cq->channel) {
        strict_events_forget(channel_of(cq), cq);
    }
    strict_events_forget(strict_events_of(cq->context), cq);
    return strict_free(cq);
}

int strict_req_notify_cq(struct ibv_cq *base, int solicited_only)
{
    STRICT_LOCK_GUARD();

    g_assert_false(solicited_only);
    ((StrictCq *)base)->armed = true;
    return 0;
}

void strict_cq_push(struct ibv_cq *base, const StrictCqe *cqe)
{
    StrictCq *cq = (StrictCq *)base;

    if (!cq->overrun && (int)cq->entries.length == base->cqe) {
        cq->overrun = true;
        strict_events_add(strict_events_of(base->context), IBV_EVENT_CQ_ERR,
                          base);
    }
    if (cq->overrun) {
        return;
    }
    g_queue_push_tail(&cq->entries, g_memdup2(cqe, sizeof(*cqe)));
    if (cq->armed) {
        cq->armed = false;
        strict_events_add(channel_of(base), 0, base);
    }
}

void strict_cq_purge(struct ibv_cq *base, const StrictQp *qp)
{
    GQueue *entries = &((StrictCq *)base)->entries;

    for (GList *link = entries->head, *next; link; link = next) {
        next = link->next;
        if (((StrictCqe *)link->data)->qp == qp) {
            g_free(link->data);
            g_queue_delete_link(entries, link);
        }
    }
}

/* As mlx5's and hns's providers do: no key is checked, nothing translated. */
static void scatter(const StrictCqe *cqe)
{
    const struct ibv_sge *sge = cqe->list.sge;

    for (uint32_t done = 0, part; done < cqe->payload_bytes; done += part) {
        part = MIN(cqe->payload_bytes - done, sge->length);
        memcpy((void *)(uintptr_t)sge++->addr, cqe->payload + done, part);
    }
}

int strict_poll_cq(struct ibv_cq *base, int count, struct ibv_wc *wcs)
{
    STRICT_LOCK_GUARD();
    GQueue *entries = &((StrictCq *)base)->entries;
    int taken = 0;

    for (; taken < count && entries->head; taken++) {
        g_autofree StrictCqe *cqe = g_queue_pop_head(entries);
        struct ibv_wc *wc = &wcs[taken];

        scatter(cqe);
        cqe->qp->send_slots -= cqe->sends;
        *wc = cqe->wc;
        /* A failed completion has only these three. */
        if (wc->status != IBV_WC_SUCCESS) {
            memset(wc, 0xa5, sizeof(*wc));
            wc->wr_id = cqe->wc.wr_id;
            wc->status = cqe->wc.status;
        }
        wc->qp_num = cqe->qp->base.qp_num;
    }
    return taken;
}
