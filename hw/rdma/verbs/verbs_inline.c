/*
 * Registered room for inline payloads, as an adapter's own may be too small.
 *
 * verbs_send.c and jobs call it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_inline.h"

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_posted.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_work.h"

#define ROOM_BYTES (8UL * RDMA_MAX_INLINE_BYTES)

/* The QP may have been destroyed while the job waited. */
static void register_room(RdmaDevice *dev, void *handle)
{
    RdmaQp *qp = rdma_table_get(&dev->qps, GPOINTER_TO_UINT(handle));
    VerbsQp *vqp = qp ? qp->backend : NULL;
    void *room;

    if (!vqp || vqp->inline_state != VERBS_INLINE_WANTED) {
        return;
    }
    if (rdma_posted_charge(dev, ROOM_BYTES)) {
        struct ibv_pd *pd = ((VerbsPd *)qp->pd->backend)->host;

        room = rdma_budget_allocate(dev, ROOM_BYTES);
        vqp->inline_room =
            room ? VERBS_UNLOCKED(vqp->verbs,
                                  (ibv_reg_mr)(pd, room, ROOM_BYTES, 0)) :
                   NULL;
        if (!vqp->inline_room) {
            g_free(room);
            rdma_posted_refund(dev, ROOM_BYTES);
        }
    }
    vqp->inline_state = VERBS_INLINE_TRIED;
    rdma_verbs_wake(vqp);
}

VerbsAction rdma_verbs_place_inline(VerbsQp *vqp, const RdmaSendWr *wr,
                                    struct ibv_sge *sge)
{
    RdmaQp *qp = vqp->qp;
    uint8_t *place;

    if (vqp->inline_state == VERBS_INLINE_NONE) {
        vqp->inline_state = VERBS_INLINE_WANTED;
        rdma_device_control(qp->dev, register_room,
                            GUINT_TO_POINTER(qp->handle));
    }
    if (vqp->inline_state == VERBS_INLINE_WANTED) {
        return VERBS_WAIT;
    }
    if (!vqp->inline_room) {
        vqp->inline_state = VERBS_INLINE_NONE;
        rdma_qp_blame(qp, RDMA_STATUS_LOCAL_PROTECTION,
                      "it has IBV_SEND_INLINE, and the host cannot "
                      "register room for that");
        return VERBS_COMPLETE_LOCALLY;
    }
    if (vqp->sends_posted == vqp->sends_completed) {
        vqp->inline_used = 0;
    }
    if (wr->data.length > ROOM_BYTES - vqp->inline_used) {
        return VERBS_WAIT;
    }
    place = (uint8_t *)vqp->inline_room->addr + vqp->inline_used;
    if (!rdma_work_read(qp, wr, 0, &(RdmaSink){ .at = place },
                        wr->data.length)) {
        return VERBS_COMPLETE_LOCALLY;
    }
    vqp->inline_used += wr->data.length;
    *sge = (struct ibv_sge){ (uintptr_t)place, wr->data.length,
                             vqp->inline_room->lkey };
    return VERBS_POST;
}

void rdma_verbs_free_inline(VerbsQp *vqp)
{
    if (vqp->inline_room) {
        void *room = vqp->inline_room->addr;

        VERBS_UNLOCKED(vqp->verbs, ibv_dereg_mr(vqp->inline_room));
        g_free(room);
        rdma_posted_refund(vqp->verbs->base.dev, ROOM_BYTES);
    }
}
