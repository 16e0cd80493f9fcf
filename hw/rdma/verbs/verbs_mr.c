/*
 * Protection domains, regions and keys.
 *
 * The guest's remote keys are the adapter's. Its local keys stay the device's
 * own, and are checked and translated for each request.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_internal.h"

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

static void dealloc_pd(void *vpd)
{
    ibv_dealloc_pd(((VerbsPd *)vpd)->host);
}

void rdma_verbs_release_pd(VerbsPd *vpd)
{
    g_atomic_rc_box_release_full(vpd, dealloc_pd);
}

void rdma_verbs_destroy_pd(RdmaPd *pd)
{
    VerbsBackend *verbs = rdma_verbs_of(pd->context->dev);

    rdma_verbs_ah_forget_pd(pd->backend);
    rdma_verbs_unlock(verbs);
    rdma_verbs_release_pd(pd->backend);
    rdma_verbs_lock(verbs);
}

int rdma_verbs_create_mr(RdmaBackend *backend, RdmaMr *mr)
{
    const VerbsPd *vpd = mr->pd->backend;
    uint32_t access = mr->access;
    struct ibv_mr *host;
    int error;

    /* Only QP1 can use a DMA region, and the device copies its MADs. */
    if (mr->kind == RDMA_MR_DMA) {
        return 0;
    }
    if (!backend->dev->limits.atomics) {
        access &= ~RDMA_ACCESS_REMOTE_ATOMIC;
    }
    error = rdma_verbs_register((VerbsBackend *)backend, vpd->host, mr->pages,
                                mr->iova, mr->length,
                                rdma_verbs_host_access(access), &host);
    if (!error) {
        mr->backend = host;
        mr->rkey = host->rkey;
    }
    return error;
}

void rdma_verbs_destroy_mr(RdmaMr *mr)
{
    VerbsBackend *verbs = rdma_verbs_of(mr->pd->context->dev);
    int error =
        mr->backend ? VERBS_UNLOCKED(verbs, ibv_dereg_mr(mr->backend)) : 0;

    if (error) {
        rdma_verbs_host_error(verbs, "deregister memory", error);
    }
}

int rdma_verbs_translate(RdmaPd *pd, const RdmaSgList *list, uint32_t access,
                         struct ibv_sge *sges)
{
    int count = 0;

    for (const RdmaSge *sge = list->sge; sge < list->sge + list->count; sge++) {
        const struct ibv_mr *host;
        const RdmaMr *mr;

        /* Some adapters take a length of 0 for 2 GiB. */
        if (!sge->length) {
            continue;
        }
        mr = rdma_mr_check(pd, sge->lkey, sge->addr, sge->length, access);
        host = mr ? mr->backend : NULL;
        if (!host) {
            return -1;
        }
        sges[count++] = (struct ibv_sge){ sge->addr, sge->length, host->lkey };
    }
    return count;
}
