/*
 * The command channel, and the commands for everything but QPs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "pvrdma_commands.h"

#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_dma.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_objects.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/core/rdma_srq.h"
#include "hw/rdma/core/rdma_stats.h"
#include "hw/rdma/diag/rdma_failures.h"
#include "pvrdma_calls.h"
#include "pvrdma_device.h"
#include "pvrdma_events.h"
#include "pvrdma_faults.h"
#include "pvrdma_qp_commands.h"
#include "pvrdma_requests.h"
#include "trace.h"

static int query_port(Pvrdma *pv, const PvrdmaRequest *request,
                      PvrdmaResponse *response)
{
    RdmaDevice *dev = &pv->rdma;
    PvrdmaPortAttr *port = &response->port;
    bool up;

    if (request->query.port_num != RDMA_PORT_NUMBER) {
        return EINVAL;
    }
    RDMA_BACKEND_CALL(dev, query_port, dev->backend);
    up = rdma_port_link(dev).up;
    port->state = up ? PVRDMA_LINK_ACTIVE : PVRDMA_LINK_DOWN;
    port->phys_state = up ? PVRDMA_PHYSICAL_UP : PVRDMA_PHYSICAL_DISABLED;
    port->max_mtu = pvrdma_mtu_code(RDMA_MAX_MTU);
    port->active_mtu = pvrdma_mtu_code(rdma_port_active_mtu(dev));
    port->gid_tbl_len = RDMA_GID_TABLE_LEN;
    port->pkey_tbl_len = 1;
    port->max_vl_num = 1;
    port->max_msg_sz = dev->limits.max_message;
    port->bad_pkey_cntr = rdma_stats_total(dev, RDMA_STAT_rx_drop_pkey);
    port->qkey_viol_cntr = rdma_stats_total(dev, RDMA_STAT_rx_drop_qkey);
    port->active_width = PVRDMA_LINK_WIDTH_4X;
    port->active_speed = PVRDMA_LINK_SPEED_EDR;
    return 0;
}

static int query_pkey(Pvrdma *pv G_GNUC_UNUSED, const PvrdmaRequest *request,
                      PvrdmaResponse *response)
{
    if (request->query.port_num != RDMA_PORT_NUMBER || request->query.index) {
        return EINVAL;
    }
    response->pkey = RDMA_DEFAULT_PKEY;
    return 0;
}

/* A context's handle is the number of its doorbell page. */
static int create_context(Pvrdma *pv, const PvrdmaRequest *request,
                          PvrdmaResponse *response)
{
    uint64_t page = request->doorbell_frame - pv->shared.uar_pfn64;

    if (page == RDMA_KERNEL_CONTEXT || page >= pv->rdma.limits.max_context) {
        return EINVAL;
    }
    response->handle = page;
    return rdma_context_create(&pv->rdma, page);
}

static int create_pd(Pvrdma *pv, const PvrdmaRequest *request,
                     PvrdmaResponse *response)
{
    RdmaContext *context = rdma_table_get(&pv->rdma.contexts, request->handle);
    RdmaPd *pd = NULL;
    int error = context ? rdma_pd_create(context, &pd) : EINVAL;

    if (!error) {
        pvrdma_raise_region_limit(pv);
        pd->internal = context->extended && context->users == 1;
        response->handle = pd->handle;
    }
    return error;
}

static int create_mr(Pvrdma *pv, const PvrdmaRequest *request,
                     PvrdmaResponse *response)
{
    static const RdmaMrKind kinds[] = {
        [0] = RDMA_MR_USER,
        [PVRDMA_REGION_DMA] = RDMA_MR_DMA,
        [PVRDMA_REGION_FAST_REG] = RDMA_MR_FAST_REG,
    };
    const PvrdmaCreateMr *args = &request->create_mr;
    RdmaPd *pd = rdma_table_get(&pv->rdma.pds, args->pd_handle);
    RdmaMrInit init = {
        .iova = args->start,
        .length = args->length,
        .page_list = args->pdir_dma,
        .page_count = args->nchunks,
    };
    RdmaMr *mr;
    int error;

    if (!pd || args->flags >= G_N_ELEMENTS(kinds) ||
        (args->flags == PVRDMA_REGION_FAST_REG &&
         args->nchunks > pvrdma_fast_reg_pages(pv))) {
        return EINVAL;
    }
    init.access = pvrdma_region_access(pd, args->access_flags);
    init.kind = kinds[args->flags];
    error = rdma_mr_create(pd, &init, &mr);
    if (!error) {
        response->create_mr.mr_handle = mr->handle;
        response->create_mr.lkey = mr->key;
        response->create_mr.rkey = mr->rkey;
    }
    return error;
}

static int create_cq(Pvrdma *pv, const PvrdmaRequest *request,
                     PvrdmaResponse *response)
{
    const PvrdmaCreateCq *args = &request->create_cq;
    RdmaContext *context = rdma_table_get(&pv->rdma.contexts, args->ctx_handle);
    PvrdmaRingLayout layout = {
        .directory = args->pdir_dma,
        .first_page = 1,
        .end_page = args->nchunks,
        .depth = args->cqe,
        .entry_bytes = sizeof(PvrdmaCqe),
    };
    PvrdmaRing *ring = context ? pvrdma_ring_new(&pv->rdma, &layout) : NULL;
    RdmaCq *cq = NULL;
    int error = ring ? rdma_cq_create(context, args->cqe, ring, &cq) : EINVAL;

    if (error) {
        g_free(ring);
        return error;
    }
    response->create_cq.cq_handle = cq->handle;
    /* The guest takes this value as the depth of the ring that it has made. */
    response->create_cq.cqe = args->cqe;
    return 0;
}

/* The verbs specification says to ignore the limit in the attributes. */
static int create_srq(Pvrdma *pv, const PvrdmaRequest *request,
                      PvrdmaResponse *response)
{
    const PvrdmaCreateSrq *args = &request->create_srq;
    RdmaPd *pd = rdma_table_get(&pv->rdma.pds, args->pd_handle);
    PvrdmaRingLayout layout = {
        .directory = args->pdir_dma,
        .first_page = 1,
        .end_page = args->nchunks,
        .depth = args->attrs.max_wr,
    };
    PvrdmaRing *ring =
        pd && args->srq_type == PVRDMA_SRQ_BASIC ?
            pvrdma_work_ring_new(pv, layout, args->attrs.max_sge) :
            NULL;
    RdmaSrq *srq = NULL;
    int error = ring ? rdma_srq_create(pd, args->attrs.max_wr,
                                       args->attrs.max_sge, ring, &srq) :
                       EINVAL;

    if (error) {
        g_free(ring);
        return error;
    }
    response->handle = srq->handle;
    return 0;
}

static int modify_srq(Pvrdma *pv, const PvrdmaRequest *request,
                      PvrdmaResponse *response G_GNUC_UNUSED)
{
    RdmaSrq *srq =
        rdma_table_get(&pv->rdma.srqs, request->modify_srq.srq_handle);

    if (!srq || request->modify_srq.attr_mask != PVRDMA_SRQ_MASK_LIMIT) {
        return EINVAL;
    }
    return rdma_srq_set_limit(srq, request->modify_srq.attrs.srq_limit);
}

static int query_srq(Pvrdma *pv, const PvrdmaRequest *request,
                     PvrdmaResponse *response)
{
    const RdmaSrq *srq = rdma_table_get(&pv->rdma.srqs, request->handle);

    if (!srq) {
        return EINVAL;
    }
    response->srq_attr.max_wr = srq->max_wr;
    response->srq_attr.max_sge = srq->max_sge;
    response->srq_attr.srq_limit = srq->limit;
    return 0;
}

static int create_bind(Pvrdma *pv, const PvrdmaRequest *request,
                       PvrdmaResponse *response G_GNUC_UNUSED)
{
    RdmaGid gid;

    if (request->create_bind.gid_type != PVRDMA_CAPS_GID_ROCE_V2) {
        return EINVAL;
    }
    memcpy(&gid, request->create_bind.new_gid, sizeof(gid));
    return rdma_port_bind_gid(&pv->rdma, request->create_bind.index, &gid);
}

static int destroy_bind(Pvrdma *pv, const PvrdmaRequest *request,
                        PvrdmaResponse *response G_GNUC_UNUSED)
{
    return rdma_port_unbind_gid(&pv->rdma, request->destroy_bind.index);
}

/* The patched driver names these, in this order. */
static int query_counters(Pvrdma *pv,
                          const PvrdmaRequest *request G_GNUC_UNUSED,
                          PvrdmaResponse *response)
{
    static const RdmaStat sums[][3] = {
        { RDMA_STAT_tx_packets, RDMA_STAT_fabric_tx_packets,
          RDMA_STAT_loopback_packets },
        { RDMA_STAT_rx_packets, RDMA_STAT_fabric_rx_packets,
          RDMA_STAT_loopback_packets },
        { RDMA_STAT_tx_bytes, RDMA_STAT_fabric_tx_bytes,
          RDMA_STAT_loopback_bytes },
        { RDMA_STAT_rx_bytes, RDMA_STAT_fabric_rx_bytes,
          RDMA_STAT_loopback_bytes },
    };
    static const RdmaStat singles[] = {
        RDMA_STAT_completions,
        RDMA_STAT_completions_failed,
        RDMA_STAT_completions_flushed,
        RDMA_STAT_rx_duplicate_requests,
        RDMA_STAT_rx_drop_out_of_sequence,
        RDMA_STAT_rx_rnr_naks,
        RDMA_STAT_tx_rnr_naks,
        RDMA_STAT_rx_sequence_naks,
        RDMA_STAT_tx_retransmits,
        RDMA_STAT_timeouts,
        RDMA_STAT_retries_exhausted,
        RDMA_STAT_bad_local_keys,
        RDMA_STAT_bad_remote_keys,
        RDMA_STAT_rx_drop_icrc,
        RDMA_STAT_rx_drop_no_buffer,
        RDMA_STAT_rx_congestion_notices,
    };
    uint64_t values[G_N_ELEMENTS(sums) + G_N_ELEMENTS(singles)] = { 0 };

    G_STATIC_ASSERT(sizeof(values) == sizeof(response->qp_attr));
    if (!(pvrdma_features(pv) & PVRDMA_FEATURE_COUNTERS)) {
        return ENOSYS;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(sums); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(sums[i]); j++) {
            values[i] += rdma_stats_total(&pv->rdma, sums[i][j]);
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(singles); i++) {
        values[G_N_ELEMENTS(sums) + i] =
            rdma_stats_total(&pv->rdma, singles[i]);
    }
    memcpy(&response->qp_attr, values, sizeof(values));
    return 0;
}

/* The guest frees the memory whatever we say, so a live object always goes. */
#define DEFINE_DESTROY(kind, lowest_handle) \
    static int destroy_##kind(Pvrdma *pv, const PvrdmaRequest *request, \
                              PvrdmaResponse *response G_GNUC_UNUSED) \
    { \
        void *object = rdma_table_get(&pv->rdma.kind##s, request->handle); \
\
        if (!object || (int64_t)request->handle < (lowest_handle)) { \
            return EINVAL; \
        } \
        rdma_##kind##_destroy(object); \
        return 0; \
    }

DEFINE_DESTROY(context, RDMA_KERNEL_CONTEXT + 1)
DEFINE_DESTROY(pd, 0)
DEFINE_DESTROY(mr, 0)
DEFINE_DESTROY(cq, 0)
DEFINE_DESTROY(srq, 0)
DEFINE_DESTROY(qp, 0)

typedef struct Command {
    const char *name;
    PvrdmaHandler *handler;
    PvrdmaHandler *undo; /* of a creation */
    uint32_t destroys; /* of a destruction: the matching creation */
    /*
     * Whether the guest waits for a response. An interrupt that the guest does
     * not wait for could end its next command's wait early.
     */
    bool responds;
} Command;

#define COMMAND(name, handler, responds) \
    [PVRDMA_COMMAND_##name] = { #name, handler, NULL, 0, responds }
#define CREATION(kind, create, destroy) \
    [PVRDMA_COMMAND_CREATE_##kind] = { "CREATE_" #kind, create, destroy, 0, \
                                       true }, \
    [PVRDMA_COMMAND_DESTROY_##kind] = { "DESTROY_" #kind, destroy, NULL, \
                                        PVRDMA_COMMAND_CREATE_##kind, false }

static const Command commands[] = {
    COMMAND(QUERY_PORT, query_port, true),
    COMMAND(QUERY_PKEY, query_pkey, true),
    CREATION(PD, create_pd, destroy_pd),
    CREATION(MR, create_mr, destroy_mr),
    CREATION(CQ, create_cq, destroy_cq),
    CREATION(QP, pvrdma_create_qp, destroy_qp),
    COMMAND(MODIFY_QP, pvrdma_modify_qp, true),
    COMMAND(QUERY_QP, pvrdma_query_qp, true),
    CREATION(UC, create_context, destroy_context),
    COMMAND(CREATE_BIND, create_bind, false),
    COMMAND(DESTROY_BIND, destroy_bind, false),
    CREATION(SRQ, create_srq, destroy_srq),
    COMMAND(MODIFY_SRQ, modify_srq, false),
    COMMAND(QUERY_SRQ, query_srq, true),
    COMMAND(QUERY_COUNTERS, query_counters, true),
};

static int refuse(Pvrdma *pv, const char *name, int error)
{
    rdma_stats_guest_error(&pv->rdma, RDMA_STAT_bad_commands, "%s failed: %s",
                           name, g_strerror(error));
    return error;
}

int pvrdma_read_command(Pvrdma *pv, PvrdmaRequest *request)
{
    RdmaDevice *dev = &pv->rdma;

    rdma_thread(dev)->stats[RDMA_STAT_commands]++;
    if (!dev->active) {
        return refuse(pv, "a command before activation", ENODEV);
    }
    if (!rdma_dma_read(dev, pv->shared.cmd_slot_dma, request,
                       sizeof(*request))) {
        return refuse(pv, "reading the command", EFAULT);
    }
    if (request->cmd >= G_N_ELEMENTS(commands) ||
        !commands[request->cmd].handler) {
        return refuse(pv, "an unknown command", ENOSYS);
    }
    return 0;
}

/*
 * If a signal is pending, the driver gives up on a response that is not there
 * yet. Some kernel threads that drain a QP have one pending. So only commands
 * that can take seconds may be answered late: pinning memory, and waiting for
 * ARP.
 */
static bool is_slow(const PvrdmaRequest *request)
{
    return request->cmd == PVRDMA_COMMAND_CREATE_MR ||
           (request->cmd == PVRDMA_COMMAND_MODIFY_QP &&
            request->modify_qp.attr_mask & PVRDMA_MASK_AV);
}

/* A guest that a stray interrupt wakes must not find the last response. */
bool pvrdma_detach_command(Pvrdma *pv, const PvrdmaRequest *request)
{
    static const PvrdmaResponse nothing;

    return is_slow(request) &&
           rdma_dma_write(&pv->rdma, pv->shared.resp_slot_dma, &nothing,
                          sizeof(nothing));
}

static uint32_t created_handle(const Pvrdma *pv, const PvrdmaRequest *request,
                               const PvrdmaResponse *response)
{
    return request->cmd == PVRDMA_COMMAND_CREATE_QP && !pv->rdma.qpn_is_handle ?
               response->create_qp.qp_handle :
               response->handle;
}

static void undo(Pvrdma *pv, uint32_t creation, uint32_t handle)
{
    pvrdma_creations_remove(&pv->creations, creation, handle);
    commands[creation].undo(pv, &(PvrdmaRequest){ .handle = handle },
                            &(PvrdmaResponse){ 0 });
}

static void note_orphan(Pvrdma *pv)
{
    rdma_failures_note(&pv->rdma, RDMA_FAILURE_OTHER, 0,
                       "the driver gave up on creating an object",
                       "a signal interrupted its wait for the device, so the "
                       "verb failed with ETIMEDOUT; the object is destroyed");
}

/*
 * The guest's kernel destroys every object that it knows of before their PD or
 * context. Any object still there is an orphan.
 */
static bool destroys_orphans(Pvrdma *pv, const PvrdmaRequest *request)
{
    const RdmaContext *context =
        rdma_table_get(&pv->rdma.contexts, request->handle);
    const RdmaPd *pd = rdma_table_get(&pv->rdma.pds, request->handle);

    return request->cmd == PVRDMA_COMMAND_DESTROY_PD ?
               pd && pd->users > pd->windows :
               request->cmd == PVRDMA_COMMAND_DESTROY_UC && context &&
                   context->users;
}

static int run_creation(Pvrdma *pv, const Command *command,
                        const PvrdmaRequest *request, PvrdmaResponse *response)
{
    g_autofree char *what = NULL;
    PvrdmaCreation orphan;
    int error;

    while (pvrdma_creations_take_orphan(&pv->creations, &pv->rdma, request,
                                        &orphan)) {
        undo(pv, orphan.command, orphan.handle);
        note_orphan(pv);
    }
    error = command->handler(pv, request, response);
    if (!error) {
        pvrdma_creations_add(&pv->creations, &pv->rdma, request,
                             created_handle(pv, request, response));
    } else {
        what = g_strconcat(command->name, " failed", NULL);
        rdma_failures_note(
            &pv->rdma, RDMA_FAILURE_OTHER, 0, what, "%s",
            error == ENOMEM ? "the device has no more of these, or no more of "
                              "max-host-memory" :
            error == EINVAL ? "a size is past its limit, the access flags do "
                              "not go together, or a handle is wrong" :
                              g_strerror(error));
    }
    return error;
}

static int run_handler(Pvrdma *pv, const Command *command,
                       const PvrdmaRequest *request, PvrdmaResponse *response)
{
    if (command->undo) {
        return run_creation(pv, command, request, response);
    }
    if (command->destroys) {
        pvrdma_creations_remove(&pv->creations, command->destroys,
                                request->handle);
    }
    if (destroys_orphans(pv, request)) {
        note_orphan(pv);
    }
    return command->handler(pv, request, response);
}

int pvrdma_run_command(Pvrdma *pv, const PvrdmaRequest *request,
                       PvrdmaResponse *response)
{
    const Command *command = &commands[request->cmd];
    int error = ENODEV; /* if a reset was queued first */

    memset(response, 0, sizeof(*response));
    if (pv->rdma.active) {
        pvrdma_calls_run(pv);
        error = pvrdma_inject_command(pv, request, command->name) ?:
                    run_handler(pv, command, request, response);
    }
    trace_pvrdma_command(command->name, error);
    return error ? refuse(pv, command->name, error) : 0;
}

void pvrdma_undo_command(Pvrdma *pv, const PvrdmaRequest *request,
                         const PvrdmaResponse *response)
{
    if (commands[request->cmd].undo && pv->rdma.active) {
        undo(pv, request->cmd, created_handle(pv, request, response));
    }
}

int pvrdma_respond(Pvrdma *pv, const PvrdmaRequest *request,
                   PvrdmaResponse *response, int error, bool late)
{
    /* The guest reads an error from the response only for MODIFY_QP. */
    bool unread_error = error && request->cmd != PVRDMA_COMMAND_MODIFY_QP;

    if (!commands[request->cmd].responds || !pv->rdma.active ||
        (unread_error && !late)) {
        return error;
    }
    response->response = request->response;
    /* The guest has read the error register: only a wrong ack fails it now. */
    response->ack = unread_error ? 0 : PVRDMA_RESPONSE_BIT | request->cmd;
    response->err = error;
    if (!rdma_dma_write(&pv->rdma, pv->shared.resp_slot_dma, response,
                        sizeof(*response))) {
        return refuse(pv, "writing the response", EFAULT);
    }
    pvrdma_interrupt(pv, PVRDMA_VECTOR_RESPONSE);
    RDMA_STORE(pv->response, PVRDMA_RESPONSE_SENT);
    return 0;
}
