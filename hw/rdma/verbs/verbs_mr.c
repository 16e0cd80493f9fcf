/*
 * Protection domains, regions and keys on the host.
 *
 * The guest's remote keys are the adapter's. Its local keys stay the device's
 * own, and are checked and translated for each request.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_mr.h"

#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_pd.h"
#include "verbs_ah.h"
#include "verbs_alias.h"
#include "verbs_pin.h"
#include "verbs_retired.h"
#include "verbs_window.h"

int rdma_verbs_create_pd(RdmaBackend *backend, RdmaPd *pd)
{
    VerbsBackend *verbs = (VerbsBackend *)backend;
    struct ibv_pd *host =
        VERBS_UNLOCKED(verbs, ibv_alloc_pd(verbs->port.context));
    VerbsPd *vpd;

    if (!host) {
        return rdma_verbs_host_error(verbs, "create a PD", errno);
    }
    pd->backend = vpd = g_atomic_rc_box_new0(VerbsPd);
    vpd->host = host;
    return 0;
}

void rdma_verbs_destroy_pd(RdmaPd *pd)
{
    VerbsBackend *verbs = rdma_verbs_of(pd->context->dev);

    rdma_verbs_ah_flush_pd(pd->backend);
    rdma_verbs_pin_flush_pd(pd->backend);
    rdma_verbs_unlock(verbs);
    rdma_verbs_release_pd(pd->backend);
    rdma_verbs_lock(verbs);
}

static int register_region(void *opaque, void **made)
{
    const RdmaMr *mr = opaque;
    RdmaDevice *dev = mr->pd->context->dev;
    uint32_t access = mr->access & ~(mr->restored ? RDMA_ACCESS_REMOTE : 0);

    return rdma_verbs_register(
        rdma_verbs_of(dev), ((VerbsPd *)mr->pd->backend)->host, mr->pages,
        mr->iova, mr->length, rdma_verbs_host_access(dev, access),
        (struct ibv_mr **)made);
}

/* Nobody can tell the guest a new rkey, so the region serves only locally. */
static int restore_region(VerbsBackend *verbs, RdmaMr *mr)
{
    rdma_verbs_retire_key(verbs, mr->rkey);
    verbs->lost_remote_keys |= (mr->access & RDMA_ACCESS_REMOTE) != 0;
    return register_region(mr, &mr->backend);
}

int rdma_verbs_create_mr(RdmaBackend *backend, RdmaMr *mr)
{
    VerbsBackend *verbs = (VerbsBackend *)backend;
    int error;

    if (mr->kind != RDMA_MR_USER) {
        return mr->kind == RDMA_MR_DMA ? 0 :
                                         rdma_verbs_window_create(verbs, mr);
    }
    if (mr->restored) {
        return restore_region(verbs, mr);
    }
    error = rdma_verbs_create_unretired(verbs, VERBS_REGION, register_region,
                                        mr, &mr->backend);
    if (!error) {
        mr->rkey = ((struct ibv_mr *)mr->backend)->rkey;
    }
    return error;
}

void rdma_verbs_mr_note_written(const RdmaMr *mr)
{
    if (mr->kind == RDMA_MR_USER && mr->access & RDMA_ACCESS_LOCAL_WRITE) {
        rdma_verbs_note_written(rdma_verbs_of(mr->pd->context->dev), mr->pages,
                                0, rdma_mr_pages_in_use(mr));
    }
}

void rdma_verbs_destroy_mr(RdmaMr *mr)
{
    VerbsBackend *verbs = rdma_verbs_of(mr->pd->context->dev);
    int error = 0;

    if (mr->kind == RDMA_MR_FAST_REG) {
        rdma_verbs_window_destroy(verbs, mr);
    } else if (mr->kind == RDMA_MR_USER) {
        error = VERBS_UNLOCKED(verbs, ibv_dereg_mr(mr->backend));
        rdma_verbs_mr_note_written(mr);
    }
    if (error) {
        rdma_verbs_host_error(verbs, "deregister memory", error);
    }
}

/* Adds a kernel region's pin to the list. Returns NULL if the cache is full. */
static VerbsPin *pin_for(const RdmaMr *mr, const RdmaSge *sge, GSList **pins)
{
    VerbsPin *pin = mr->kind == RDMA_MR_DMA ?
                        rdma_verbs_pin_range(mr->pd, sge->addr, sge->length) :
                        rdma_verbs_pin_hold(rdma_verbs_window_pin(mr));

    if (pin) {
        *pins = g_slist_prepend(*pins, pin);
    }
    return pin;
}

VerbsAction rdma_verbs_translate(RdmaPd *pd, VerbsQp *vqp, GSList **pins,
                                 const RdmaSgList *list, uint32_t access,
                                 struct ibv_sge *sges, int *count)
{
    GSList *needed = NULL;
    bool full = false;

    *count = 0;
    for (const RdmaSge *sge = list->sge; sge < list->sge + list->count; sge++) {
        const struct ibv_mr *host;
        const RdmaMr *mr;

        /* Some adapters take a length of 0 for 2 GiB. */
        if (!sge->length) {
            continue;
        }
        mr = rdma_mr_check(pd, sge->lkey, sge->addr, sge->length, access);
        if (!mr || (mr->kind != RDMA_MR_USER && !vqp) ||
            (mr->kind == RDMA_MR_FAST_REG && !rdma_verbs_window_pin(mr))) {
            rdma_verbs_pins_put(&needed);
            return VERBS_COMPLETE_LOCALLY;
        }
        if (mr->kind == RDMA_MR_USER) {
            host = mr->backend;
        } else {
            const VerbsPin *pin = pin_for(mr, sge, &needed);

            full |= !pin;
            host = pin ? rdma_verbs_pin_host(pin) : NULL;
        }
        sges[(*count)++] =
            (struct ibv_sge){ sge->addr, sge->length, host ? host->lkey : 0 };
    }
    return needed || full ? rdma_verbs_await_pins(vqp, pins, needed, full) :
                            VERBS_POST;
}
