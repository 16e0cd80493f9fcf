/*
 * The verbs backend, whose objects are a host adapter's: its constructor, its
 * table of operations, and the operations that both post and poll.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_backend.h"

#include <glib-unix.h>

#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/mux/host_port.h"
#include "hw/rdma/mux/mux_stream.h"
#include "verbs_ah.h"
#include "verbs_cq.h"
#include "verbs_limits.h"
#include "verbs_mad.h"
#include "verbs_migration.h"
#include "verbs_mr.h"
#include "verbs_pin.h"
#include "verbs_port.h"
#include "verbs_qp.h"
#include "verbs_recv.h"
#include "verbs_retired.h"
#include "verbs_saved.h"
#include "verbs_send.h"
#include "verbs_threads.h"

static void verbs_start(RdmaBackend *backend)
{
    VerbsBackend *verbs = (VerbsBackend *)backend;

    rdma_verbs_set_limits(verbs);
    rdma_verbs_ah_start(verbs);
    rdma_verbs_pin_start(verbs);
    rdma_verbs_threads_start(verbs);
}

static int verbs_open(RdmaBackend *backend)
{
    if (backend->dev->qpn_is_handle) {
        rdma_verbs_warn((VerbsBackend *)backend, RDMA_STAT_verbs_errors,
                        "the guest's driver is too old to use a host "
                        "adapter's QP numbers: it needs Linux 5.5 or later");
        return ENOTSUP;
    }
    return 0;
}

static void verbs_destroy(RdmaBackend *backend)
{
    VerbsBackend *verbs = (VerbsBackend *)backend;

    if (backend->dev) {
        rdma_verbs_threads_stop(verbs);
        rdma_verbs_ah_stop(verbs);
        rdma_verbs_pin_stop(verbs);
    }
    g_clear_pointer(&verbs->mux, rdma_mux_stream_free);
    g_clear_pointer(&verbs->completion_loop.context, g_main_context_unref);
    g_clear_pointer(&verbs->mad_loop.context, g_main_context_unref);
    rdma_verbs_forget_retired(verbs);
    if (verbs->invalid_mr) {
        struct ibv_pd *pd = verbs->invalid_mr->pd;

        ibv_dereg_mr(verbs->invalid_mr);
        ibv_dealloc_pd(pd);
    }
    g_clear_pointer(&verbs->channel, ibv_destroy_comp_channel);
    rdma_host_port_close(&verbs->port);
    g_queue_clear_full(&verbs->granted, g_free);
    g_hash_table_destroy(verbs->gids);
    g_array_unref(verbs->prefixes);
    g_free(verbs);
}

static void verbs_kick_send(RdmaQp *qp)
{
    rdma_verbs_post_sends(qp->backend);
    rdma_verbs_poll_other_cqs(rdma_verbs_of(qp->dev));
}

static void verbs_run(RdmaBackend *backend)
{
    GQueue *ready = &((VerbsBackend *)backend)->ready;

    if (ready->head && backend->dev->active) {
        VerbsQp *vqp = ready->head->data;
        const RdmaSendWr *next = vqp->unposted;

        vqp->may_invalidate = next && next == vqp->qp->oldest_send &&
                              next->opcode == RDMA_OP_LOCAL_INV;
        if (vqp->may_invalidate) {
            rdma_verbs_cq_drain(vqp->qp->recv_cq->backend);
        }
        rdma_verbs_post_sends(vqp);
        vqp->may_invalidate = false;
        if (ready->head) {
            rdma_device_schedule(backend->dev);
        }
    }
}

static RdmaQpTransportInfo verbs_describe_qp(const RdmaQp *qp G_GNUC_UNUSED)
{
    return (RdmaQpTransportInfo){ .link = RDMA_LINK_ADAPTER };
}

static const RdmaBackendOps verbs_ops = {
    .start = verbs_start,
    .destroy = verbs_destroy,
    .queue_job = rdma_verbs_queue_job,
    .wait_for_jobs = rdma_verbs_wait_for_jobs,
    .open = verbs_open,
    .query_port = rdma_verbs_query_port,
    .bind_gid = rdma_verbs_bind_gid,
    .unbind_gid = rdma_verbs_unbind_gid,
    .create_pd = rdma_verbs_create_pd,
    .destroy_pd = rdma_verbs_destroy_pd,
    .create_mr = rdma_verbs_create_mr,
    .destroy_mr = rdma_verbs_destroy_mr,
    .create_cq = rdma_verbs_create_cq,
    .destroy_cq = rdma_verbs_destroy_cq,
    .create_srq = rdma_verbs_create_srq,
    .destroy_srq = rdma_verbs_destroy_srq,
    .create_qp = rdma_verbs_create_qp,
    .modify_qp = rdma_verbs_modify_qp,
    .query_qp = rdma_verbs_query_qp,
    .stop_qp = rdma_verbs_stop_qp,
    .destroy_qp = rdma_verbs_destroy_qp,
    .suspend = rdma_verbs_suspend,
    .resume = rdma_verbs_resume,
    .quiesce = rdma_verbs_quiesce,
    .kick_send = verbs_kick_send,
    .kick_recv = rdma_verbs_kick_recv,
    .kick_srq = rdma_verbs_kick_srq,
    .poll_cq = rdma_verbs_poll_cq,
    .arm_cq = rdma_verbs_arm_cq,
    .run = verbs_run,
    .state_changed = rdma_verbs_state_changed,
    .limit_link = rdma_verbs_limit_link,
    .set_mux = rdma_verbs_set_mux,
    .describe_qp = verbs_describe_qp,
    .serialize = rdma_verbs_serialize,
    .serialize_gid = rdma_verbs_serialize_gid,
    .serialize_srq = rdma_verbs_serialize_srq,
    .serialize_qp = rdma_verbs_serialize_qp,
};

/*
 * A receive with a bad key must fail when its message comes, not when it is
 * posted. Such a receive gets this region's key, which fits no guest's PD.
 */
static bool register_invalid_mr(VerbsBackend *verbs)
{
    static uint8_t byte;
    struct ibv_pd *pd = ibv_alloc_pd(verbs->port.context);

    verbs->invalid_mr = pd ? (ibv_reg_mr)(pd, &byte, 1, 0) : NULL;
    if (pd && !verbs->invalid_mr) {
        int error = errno;

        ibv_dealloc_pd(pd);
        errno = error;
    }
    return verbs->invalid_mr;
}

static char *open_host(VerbsBackend *verbs, const RdmaVerbsConfig *config)
{
    static const RdmaHostPortOptions options = { "ibdev=", "ibport=",
                                                 "netdev=" };
    g_autofree char *reason = NULL;
    char *error;

    if (config->service_level > RDMA_MAX_PRIORITY) {
        return g_strdup_printf("service-level=%u is out of range: use 0 to %u",
                               config->service_level, RDMA_MAX_PRIORITY);
    }
    if (config->gid_prefixes) {
        reason = rdma_prefixes_parse(verbs->prefixes, config->gid_prefixes);
    }
    if (reason) {
        return g_strdup_printf("gid-prefixes: %s", reason);
    }
    error = rdma_host_port_open(&verbs->port, config->device, config->port,
                                config->interface, &options);
    if (error) {
        return error;
    }
    rdma_verbs_set_port(verbs, &verbs->port.attr);
    verbs->channel = ibv_create_comp_channel(verbs->port.context);
    if (!verbs->channel || !register_invalid_mr(verbs) ||
        !g_unix_set_fd_nonblocking(verbs->channel->fd, true, NULL) ||
        !g_unix_set_fd_nonblocking(verbs->port.context->async_fd, true, NULL)) {
        reason = rdma_verbs_explain(errno);
        return g_strdup_printf("cannot use %s: %s", config->device, reason);
    }
    return rdma_verbs_check_provider(verbs);
}

RdmaBackend *rdma_verbs_new(const RdmaVerbsConfig *config, char **error)
{
    VerbsBackend *verbs = g_new0(VerbsBackend, 1);

    verbs->base.ops = &verbs_ops;
    verbs->has_mux = config->has_mux;
    verbs->trusts_guest = config->trusts_guest;
    verbs->migrates = config->migrates;
    verbs->service_level = config->service_level;
    verbs->pin_cache.limit = config->pin_cache_bytes;
    verbs->prefixes = g_array_new(false, false, sizeof(RdmaPrefix));
    verbs->gids =
        g_hash_table_new_full(rdma_gid_hash, rdma_gid_keys_equal, NULL, g_free);
    *error = open_host(verbs, config);
    if (*error) {
        verbs_destroy(&verbs->base);
        return NULL;
    }
    return &verbs->base;
}
