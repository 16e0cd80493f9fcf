/*
 * The verbs backend's part of saved state: what the guest needs of its host,
 * and the little that outlasts its QPs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_saved.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_srq.h"
#include "hw/rdma/util/rdma_state_stream.h"
#include "verbs_limits.h"
#include "verbs_port.h"
#include "verbs_recv.h"
#include "verbs_request.h"
#include "verbs_retired.h"

/* The cache's idle pins count too: the guest will soon want them again. */
static uint64_t locked_bytes(VerbsBackend *verbs)
{
    uint64_t bytes = verbs->pin_cache.bytes;
    const RdmaMr *mr;

    RDMA_TABLE_FOREACH(mr, &verbs->base.dev->mrs) {
        if (mr->kind == RDMA_MR_USER) {
            bytes += (uint64_t)mr->page_capacity * RDMA_PAGE_BYTES;
        }
    }
    return bytes;
}

static uint64_t lockable_bytes(void)
{
    struct __user_cap_header_struct ours = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = { 0 };
    struct rlimit locked = { 0 };

    syscall(SYS_capget, &ours, held);
    getrlimit(RLIMIT_MEMLOCK, &locked);
    return held[0].effective & CAP_TO_MASK(CAP_IPC_LOCK) ? UINT64_MAX :
                                                           locked.rlim_cur;
}

typedef struct Needs {
    uint64_t locked_bytes;
    uint32_t mtu;
    bool port_up;
    bool mux;
} Needs;

static void check_needs(VerbsBackend *verbs, const Needs *needs,
                        RdmaStateStream *stream)
{
    rdma_verbs_query_port(&verbs->base);
    if (!verbs->migrates) {
        rdma_state_fail(stream, "give this device migration=reconnect too");
    } else if (needs->locked_bytes > lockable_bytes()) {
        rdma_state_fail(stream,
                        "the guest has %" PRIu64 " KiB registered, and QEMU's "
                        "locked-memory limit (ulimit -l) is %" PRIu64 " KiB",
                        needs->locked_bytes / 1024, lockable_bytes() / 1024);
    } else if (needs->port_up &&
               (!verbs->port_up || !rdma_verbs_allows_qps(verbs))) {
        rdma_state_fail(stream,
                        "%s can carry no QP: give %s a link and an IP address",
                        verbs->port.name, verbs->port.interface);
    } else if (needs->mtu > verbs->port_mtu) {
        rdma_state_fail(stream,
                        "the guest has an RDMA MTU of %u, and %s has %u: raise "
                        "the MTU of %s",
                        needs->mtu, verbs->port.name, verbs->port_mtu,
                        verbs->port.interface);
    } else if (needs->mux && !verbs->mux) {
        rdma_state_fail(stream, "the guest has rdmacm-mux: run it here too, "
                                "and give the device mad-chardev=");
    }
}

void rdma_verbs_serialize(RdmaBackend *backend, RdmaStateStream *stream)
{
    VerbsBackend *verbs = (VerbsBackend *)backend;
    RdmaDevice *dev = backend->dev;
    Needs needs = { locked_bytes(verbs), rdma_port_active_mtu(dev),
                    verbs->port_up, verbs->mux };

    /* The destination could not find the pages to register them. */
    if (dev->suspended) {
        rdma_state_fail(stream, "the guest sleeps, or has turned the device's "
                                "bus mastering off: wake it first");
    }
    RDMA_STATE_FIELD(stream, needs.locked_bytes, UINT64_MAX);
    RDMA_STATE_FIELD(stream, needs.mtu, RDMA_MAX_MTU);
    RDMA_STATE_FIELD(stream, needs.port_up, true);
    RDMA_STATE_FIELD(stream, needs.mux, true);
    if (rdma_state_is_loading(stream)) {
        dev->quiesced = true;
        verbs->lost_remote_keys = false;
        VERBS_UNLOCKED(verbs, (rdma_verbs_forget_retired(verbs), 0));
        check_needs(verbs, &needs, stream);
    }
}

void rdma_verbs_serialize_gid(RdmaBackend *backend, const RdmaGid *gid,
                              RdmaStateStream *stream)
{
    VerbsBackend *verbs = (VerbsBackend *)backend;
    VerbsGid *vgid;

    if (!g_hash_table_contains(verbs->gids, gid)) {
        rdma_verbs_bind_gid(backend, gid);
    }
    vgid = g_hash_table_lookup(verbs->gids, gid);
    if (RDMA_STATE_FIELD(stream, vgid->was_usable, true) && vgid->refusal) {
        g_autofree char *reason = rdma_verbs_explain_refusal(vgid);

        rdma_state_fail(stream, "%s", reason);
    }
}

static int compare_serials(const void *a, const void *b)
{
    uint64_t first = (*(const VerbsSrqSlot **)a)->serial;
    uint64_t second = (*(const VerbsSrqSlot **)b)->serial;

    return (first > second) - (first < second);
}

static void serialize_receive(const RdmaSrq *srq, RdmaRecvWr *wr,
                              RdmaStateStream *stream)
{
    RDMA_STATE_FIELD(stream, wr->id, UINT64_MAX);
    RDMA_STATE_FIELD(stream, wr->status, RDMA_STATUS_RNR_RETRY_EXCEEDED);
    RDMA_STATE_FIELD(stream, wr->data.count, srq->max_sge);
    for (RdmaSge *sge = wr->data.sge; sge < wr->data.sge + wr->data.count;
         sge++) {
        RDMA_STATE_FIELD(stream, sge->addr, UINT64_MAX);
        RDMA_STATE_FIELD(stream, sge->length, UINT32_MAX);
        RDMA_STATE_FIELD(stream, sge->lkey, UINT32_MAX);
    }
}

/*
 * The host completes receives in any order, so the guest's ring tells only how
 * many are left, not which.
 */
void rdma_verbs_serialize_srq(RdmaSrq *srq, RdmaStateStream *stream)
{
    VerbsSrq *vsrq = srq->backend;
    g_autoptr(GPtrArray) posted = g_ptr_array_new();
    uint32_t count = vsrq->posted;

    for (uint32_t i = 0; i < srq->max_wr; i++) {
        if (vsrq->slots[i].posted) {
            g_ptr_array_add(posted, &vsrq->slots[i]);
        }
    }
    g_ptr_array_sort(posted, compare_serials);
    RDMA_STATE_FIELD(stream, count, srq->max_wr);
    for (uint32_t i = 0; i < count && !stream->error; i++) {
        RdmaRecvWr wr = { 0 };

        if (stream->saved) {
            rdma_verbs_srq_read_slot(
                vsrq, (VerbsSrqSlot *)posted->pdata[i] - vsrq->slots, &wr);
        }
        serialize_receive(srq, &wr, stream);
        if (rdma_state_is_loading(stream)) {
            rdma_verbs_srq_post(vsrq, &wr);
        }
    }
}

/* Only QP1 has not failed. It may hold one MAD back. */
void rdma_verbs_serialize_qp(RdmaQp *qp, RdmaStateStream *stream)
{
    VerbsQp *vqp = qp->backend;

    if (rdma_state_is_loading(stream) &&
        rdma_state_check(stream,
                         qp->type == RDMA_QP_GSI &&
                             (!qp->oldest_send || !qp->oldest_send->next),
                         "QP on an adapter")) {
        vqp->unposted = qp->oldest_send;
        rdma_verbs_wake(vqp);
    }
}
