/*
 * The commands that create, modify and query QPs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "pvrdma_qp_commands.h"

#include "hw/rdma/core/rdma_dma.h"
#include "hw/rdma/core/rdma_objects.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_qp.h"
#include "hw/rdma/core/rdma_qp_modify.h"
#include "pvrdma_requests.h"

static const RdmaQpState states[] = {
    [PVRDMA_STATE_RESET] = RDMA_QP_RESET, [PVRDMA_STATE_INIT] = RDMA_QP_INIT,
    [PVRDMA_STATE_RTR] = RDMA_QP_RTR,     [PVRDMA_STATE_RTS] = RDMA_QP_RTS,
    [PVRDMA_STATE_SQD] = RDMA_QP_SQD,     [PVRDMA_STATE_SQE] = RDMA_QP_SQE,
    [PVRDMA_STATE_ERR] = RDMA_QP_ERROR,
};

static const struct {
    uint32_t guest;
    uint32_t ours;
} attribute_bits[] = {
    { PVRDMA_MASK_STATE, RDMA_ATTR_STATE },
    { PVRDMA_MASK_CUR_STATE, RDMA_ATTR_CURRENT_STATE },
    { PVRDMA_MASK_EN_SQD_ASYNC_NOTIFY, RDMA_ATTR_NOTIFY_DRAINED },
    { PVRDMA_MASK_ACCESS_FLAGS, RDMA_ATTR_ACCESS },
    { PVRDMA_MASK_PKEY_INDEX, RDMA_ATTR_PKEY_INDEX },
    { PVRDMA_MASK_PORT, RDMA_ATTR_PORT },
    { PVRDMA_MASK_QKEY, RDMA_ATTR_QKEY },
    { PVRDMA_MASK_AV, RDMA_ATTR_ROUTE },
    { PVRDMA_MASK_PATH_MTU, RDMA_ATTR_MTU },
    { PVRDMA_MASK_TIMEOUT, RDMA_ATTR_TIMEOUT },
    { PVRDMA_MASK_RETRY_CNT, RDMA_ATTR_RETRY_COUNT },
    { PVRDMA_MASK_RNR_RETRY, RDMA_ATTR_RNR_RETRY },
    { PVRDMA_MASK_RQ_PSN, RDMA_ATTR_RQ_PSN },
    { PVRDMA_MASK_MAX_QP_RD_ATOMIC, RDMA_ATTR_MAX_RD_ATOMIC },
    { PVRDMA_MASK_MIN_RNR_TIMER, RDMA_ATTR_MIN_RNR_TIMER },
    { PVRDMA_MASK_SQ_PSN, RDMA_ATTR_SQ_PSN },
    { PVRDMA_MASK_MAX_DEST_RD_ATOMIC, RDMA_ATTR_MAX_DEST_RD_ATOMIC },
    { PVRDMA_MASK_DEST_QPN, RDMA_ATTR_DEST_QPN },
    /* With no alternate path, a QP is always "migrated". */
    { PVRDMA_MASK_PATH_MIG_STATE, 0 },
};

uint32_t pvrdma_mtu_code(uint32_t bytes)
{
    return PVRDMA_MTU_CODE_256 + g_bit_nth_lsf(bytes / RDMA_MIN_MTU, -1);
}

/* 0 for a code that has no meaning. */
static uint32_t mtu_bytes(uint32_t code)
{
    if (code < PVRDMA_MTU_CODE_256 || code > PVRDMA_MTU_CODE_4096) {
        return 0;
    }
    return RDMA_MIN_MTU << (code - PVRDMA_MTU_CODE_256);
}

static PvrdmaQpCap encode_cap(const RdmaQpCap *cap)
{
    return (PvrdmaQpCap){
        .max_send_wr = cap->max_send_wr,
        .max_recv_wr = cap->max_recv_wr,
        .max_send_sge = cap->max_send_sge,
        .max_recv_sge = cap->max_recv_sge,
    };
}

static bool decode_type(uint8_t code, RdmaQpType *type)
{
    *type = code == PVRDMA_TYPE_RC ? RDMA_QP_RC :
            code == PVRDMA_TYPE_UD ? RDMA_QP_UD :
                                     RDMA_QP_GSI;
    return *type != RDMA_QP_GSI || code == PVRDMA_TYPE_GSI;
}

static bool read_options(RdmaDevice *dev, uint64_t directory, RdmaQpInit *init)
{
    PvrdmaQpOptions options;
    uint64_t page;

    if (!pvrdma_pages_read(dev, directory, 0, 1, &page) ||
        !rdma_dma_read(dev, page + PVRDMA_QP_OPTIONS_OFFSET, &options,
                       sizeof(options)) ||
        options.max_inline > RDMA_MAX_EMBEDDED_BYTES ||
        (options.unreliable && init->type != RDMA_QP_RC)) {
        return false;
    }
    init->type = options.unreliable ? RDMA_QP_UC : init->type;
    init->cap.max_inline = options.max_inline;
    return true;
}

/* One directory holds the state page, then the SQ's pages, then the RQ's. */
static bool open_rings(Pvrdma *pv, const PvrdmaCreateQp *args, RdmaQpInit *init)
{
    PvrdmaRingLayout send = {
        .directory = args->pdir_dma,
        .first_page = 1,
        .end_page = 1 + args->send_chunks,
        .depth = args->cap.max_send_wr,
        .is_send_queue = true,
        .slot_bytes = pvrdma_slot_bytes(init->cap.max_inline),
    };
    PvrdmaRingLayout recv = {
        .directory = args->pdir_dma,
        .first_page = send.end_page,
        .end_page = args->total_chunks,
        .depth = args->cap.max_recv_wr,
    };

    if (send.end_page > args->total_chunks) {
        return false;
    }
    init->cap.max_send_wr = send.depth;
    init->cap.max_send_sge = args->cap.max_send_sge;
    init->send_queue = pvrdma_work_ring_new(pv, send, init->cap.max_send_sge);
    if (args->is_srq) {
        init->srq = rdma_table_get(&pv->rdma.srqs, args->srq_handle);
        return init->send_queue && init->srq;
    }
    init->cap.max_recv_wr = recv.depth;
    init->cap.max_recv_sge = args->cap.max_recv_sge;
    init->recv_queue = pvrdma_work_ring_new(pv, recv, init->cap.max_recv_sge);
    return init->send_queue && init->recv_queue;
}

int pvrdma_create_qp(Pvrdma *pv, const PvrdmaRequest *request,
                     PvrdmaResponse *response)
{
    const PvrdmaCreateQp *args = &request->create_qp;
    RdmaDevice *dev = &pv->rdma;
    RdmaPd *pd = rdma_table_get(&dev->pds, args->pd_handle);
    RdmaQpInit init = {
        .send_cq = rdma_table_get(&dev->cqs, args->send_cq_handle),
        .recv_cq = rdma_table_get(&dev->cqs, args->recv_cq_handle),
        .signal_all = args->sq_sig_all,
    };
    RdmaQp *qp = NULL;
    int error = EINVAL;

    if (pd && init.send_cq && init.recv_cq &&
        decode_type(args->qp_type, &init.type) &&
        (!pd->context->extended || read_options(dev, args->pdir_dma, &init)) &&
        open_rings(pv, args, &init)) {
        error = rdma_qp_create(pd, &init, &qp);
    }
    if (error) {
        g_free(init.send_queue);
        g_free(init.recv_queue);
    } else if (dev->qpn_is_handle) {
        response->create_qp_old.qpn = qp->number;
        response->create_qp_old.cap = encode_cap(&qp->cap);
    } else {
        response->create_qp.qpn = qp->number;
        response->create_qp.qp_handle = qp->handle;
        response->create_qp.cap = encode_cap(&qp->cap);
    }
    return error;
}

static bool decode_mask(uint32_t guest, uint32_t *mask)
{
    *mask = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(attribute_bits); i++) {
        *mask |= guest & attribute_bits[i].guest ? attribute_bits[i].ours : 0;
        guest &= ~attribute_bits[i].guest;
    }
    return guest == 0;
}

static RdmaRoute decode_address(const PvrdmaAddress *address)
{
    RdmaRoute route = {
        .flow_label = address->grh.flow_label & RDMA_FLOW_LABEL_MASK,
        .sgid_index = address->grh.sgid_index,
        .hop_limit = address->grh.hop_limit,
        .traffic_class = address->grh.traffic_class,
        .service_level = address->sl & RDMA_MAX_PRIORITY,
    };

    memcpy(&route.dgid, address->grh.dgid, sizeof(route.dgid));
    memcpy(route.dmac, address->dmac, sizeof(route.dmac));
    return route;
}

static void encode_address(const RdmaRoute *route, PvrdmaAddress *address)
{
    memcpy(address->grh.dgid, &route->dgid, sizeof(address->grh.dgid));
    memcpy(address->dmac, route->dmac, sizeof(address->dmac));
    address->grh.flow_label = route->flow_label;
    address->grh.sgid_index = route->sgid_index;
    address->grh.hop_limit = route->hop_limit;
    address->grh.traffic_class = route->traffic_class;
    address->sl = route->service_level;
    address->ah_flags = PVRDMA_ADDRESS_HAS_GRH;
    address->port_num = RDMA_PORT_NUMBER;
}

/* Attributes outside the mask are garbage, and hw/rdma ignores them. */
int pvrdma_modify_qp(Pvrdma *pv, const PvrdmaRequest *request,
                     PvrdmaResponse *response G_GNUC_UNUSED)
{
    RdmaQp *qp = rdma_table_get(&pv->rdma.qps, request->modify_qp.qp_handle);
    const PvrdmaQpAttr *from = &request->modify_qp.attrs;
    RdmaQpAttr attr = {
        .access = pvrdma_access_from_guest(from->qp_access_flags),
        .qkey = from->qkey,
        .mtu = mtu_bytes(from->path_mtu),
        .rq_psn = from->rq_psn,
        .sq_psn = from->sq_psn,
        .dest_qpn = from->dest_qp_num,
        .route = decode_address(&from->ah_attr),
        .pkey_index = from->pkey_index,
        .port = from->port_num,
        .timeout = from->timeout,
        .retry_count = from->retry_cnt,
        .rnr_retry = from->rnr_retry,
        .min_rnr_timer = from->min_rnr_timer,
        .max_rd_atomic = from->max_rd_atomic,
        .max_dest_rd_atomic = from->max_dest_rd_atomic,
        .notify_drained = from->en_sqd_async_notify,
    };
    uint32_t mask;

    if (!qp || !decode_mask(request->modify_qp.attr_mask, &mask)) {
        return EINVAL;
    }
    if (mask & RDMA_ATTR_STATE) {
        if (from->qp_state >= G_N_ELEMENTS(states)) {
            return EINVAL;
        }
        attr.state = states[from->qp_state];
    }
    return rdma_qp_modify(qp, &attr, mask);
}

/* The guest reads every attribute of the response, whatever its mask. */
int pvrdma_query_qp(Pvrdma *pv, const PvrdmaRequest *request,
                    PvrdmaResponse *response)
{
    RdmaQp *qp = rdma_table_get(&pv->rdma.qps, request->handle);
    PvrdmaQpAttr *to = &response->qp_attr;
    const RdmaQpAttr *attr;

    if (!qp) {
        return EINVAL;
    }
    RDMA_BACKEND_CALL(&pv->rdma, query_qp, qp);
    attr = &qp->attr;
    while (states[to->qp_state] != attr->state) {
        to->qp_state++;
    }
    to->cur_qp_state = to->qp_state;
    to->path_mtu = pvrdma_mtu_code(attr->mtu ?: RDMA_MAX_MTU);
    to->qkey = attr->qkey;
    to->rq_psn = attr->rq_psn;
    to->sq_psn = attr->sq_psn;
    to->dest_qp_num = attr->dest_qpn;
    to->qp_access_flags = pvrdma_access_to_guest(attr->access);
    to->en_sqd_async_notify = attr->notify_drained;
    to->sq_draining = qp->draining;
    to->max_rd_atomic = attr->max_rd_atomic;
    to->max_dest_rd_atomic = attr->max_dest_rd_atomic;
    to->min_rnr_timer = attr->min_rnr_timer;
    to->port_num = RDMA_PORT_NUMBER;
    to->timeout = attr->timeout;
    to->retry_cnt = attr->retry_count;
    to->rnr_retry = attr->rnr_retry;
    to->cap = encode_cap(&qp->cap);
    encode_address(&attr->route, &to->ah_attr);
    return 0;
}
