/*
 * QP1, whose connection manager messages (MADs) go through rdmacm-mux.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_mad.h"

#include "hw/rdma/core/rdma_datagram.h"
#include "hw/rdma/core/rdma_stats.h"
#include "hw/rdma/core/rdma_work.h"
#include "hw/rdma/mux/mux_protocol.h"
#include "hw/rdma/mux/mux_stream.h"
#include "hw/rdma/roce/roce_wire.h"
#include "hw/rdma/trace.h"
#include "verbs_port.h"

static void trace_mad(const RdmaRoute *route, uint32_t length)
{
    trace_rdma_verbs_mad(rdma_gid_text(&route->sgid).text,
                         rdma_gid_text(&route->dgid).text, length);
}

/* A MAD that is lost is no error: the connection manager sends it again. */
RdmaStatus rdma_verbs_send_mad(VerbsQp *vqp, const RdmaSendWr *wr)
{
    VerbsBackend *verbs = vqp->verbs;
    const RdmaRoute *route = &wr->ud.route;
    RdmaMuxRecord record = {
        .operation = RDMA_MUX_MAD,
        .gid = route->sgid,
        .mad_length = wr->data.length,
        .umad.addr.grh_present = true,
        .umad.addr.hop_limit = route->hop_limit,
        .umad.addr.traffic_class = rdma_route_dscp_bits(route),
        .umad.addr.flow_label = GUINT32_TO_BE(route->flow_label),
    };

    memcpy(record.umad.addr.gid, &route->dgid, sizeof(route->dgid));
    if (!verbs->has_mux) {
        rdma_verbs_warn(verbs, RDMA_STAT_tx_drop_mads,
                        "the guest's RDMA connection manager needs "
                        "rdmacm-mux: run it, and give the device mad-chardev=");
        return RDMA_STATUS_LOCAL_QP_OP;
    }
    if (wr->data.length > sizeof(record.mad)) {
        return RDMA_STATUS_LOCAL_LENGTH;
    }
    if (wr->ud.qpn != RDMA_GSI_QPN || !rdma_verbs_source(verbs, &route->sgid)) {
        return RDMA_STATUS_LOCAL_QP_OP;
    }
    if (!rdma_work_read(vqp->qp, wr, 0, &(RdmaSink){ .at = record.mad },
                        wr->data.length)) {
        return RDMA_STATUS_LOCAL_PROTECTION;
    }
    if (verbs->mux && rdma_mux_stream_send(verbs->mux, &record)) {
        rdma_thread(vqp->qp->dev)->stats[RDMA_STAT_tx_mads]++;
        trace_mad(route, record.mad_length);
    } else {
        rdma_verbs_warn(verbs, RDMA_STAT_tx_drop_mads,
                        "rdmacm-mux is not running, or not answering; the "
                        "guest cannot make connections until it is back");
    }
    return RDMA_STATUS_OK;
}

/*
 * The guest reads both addresses from the IP header, so the device makes one.
 */
static void deliver(RdmaQp *qp, const RdmaRoute *route,
                    const RdmaMuxRecord *record)
{
    RocePacket pkt = { .kind = ROCE_DATAGRAM,
                       .position = ROCE_ONLY,
                       .length = record->mad_length };
    RdmaCompletion wc = { .length = record->mad_length,
                          .source_qpn = RDMA_GSI_QPN,
                          .network = rdma_network_of(&route->dgid) };
    uint8_t ip_header[ROCE_IPV6_BYTES];

    roce_encode_ip(&pkt, route, ip_header);
    rdma_thread(qp->dev)->stats[RDMA_STAT_rx_mads]++;
    trace_mad(route, record->mad_length);
    rdma_datagram_receive(qp, ip_header,
                          (RdmaReader){ .at = record->mad, .left = wc.length },
                          wc);
}

static void receive_mad(VerbsBackend *verbs, const RdmaMuxRecord *record)
{
    RdmaDevice *dev = verbs->base.dev;
    const VerbsGid *vgid = g_hash_table_lookup(verbs->gids, &record->gid);
    RdmaQp *qp = rdma_qp_find(dev, RDMA_GSI_QPN);
    RdmaRoute route = {
        .dgid = record->gid,
        .flow_label = GUINT32_FROM_BE(record->umad.addr.flow_label),
        .hop_limit = record->umad.addr.hop_limit,
        .traffic_class = record->umad.addr.traffic_class,
    };

    memcpy(&route.sgid, record->umad.addr.gid, sizeof(route.sgid));
    if (!dev->active || dev->suspended || dev->quiesced || !qp ||
        !rdma_qp_can_receive(qp) || !vgid || vgid->refusal ||
        record->mad_length > sizeof(record->mad) ||
        rdma_network_of(&route.sgid) != rdma_network_of(&route.dgid)) {
        rdma_stats_note(dev, RDMA_STAT_rx_drop_mads, RDMA_GSI_QPN,
                        record->mad_length);
    } else {
        deliver(qp, &route, record);
    }
}

static void receive_answer(VerbsBackend *verbs, const RdmaMuxRecord *record)
{
    VerbsGid *vgid = g_hash_table_lookup(verbs->gids, &record->gid);

    if (record->operation != RDMA_MUX_MAD && verbs->mux_answers_due) {
        verbs->mux_answers_due--;
    }
    if (record->operation == RDMA_MUX_MAD && record->status != RDMA_MUX_OK) {
        rdma_stats_guest_error(verbs->base.dev, RDMA_STAT_tx_drop_mads,
                               "rdmacm-mux refused a MAD with status %u",
                               record->status);
    } else if (record->operation == RDMA_MUX_REGISTER_GID && vgid) {
        vgid->mux_refusal =
            record->status == RDMA_MUX_OK     ? NULL :
            record->status == RDMA_MUX_EXISTS ? "another VM has it" :
                                                "rdmacm-mux does not allow it";
    }
}

static void handle_record(void *opaque, RdmaMuxStream *stream,
                          const RdmaMuxRecord *record)
{
    VerbsBackend *verbs = opaque;

    rdma_verbs_lock(verbs);
    if (stream != verbs->mux) {
        /* The stream was replaced while this thread waited for the lock. */
    } else if (!record) {
        rdma_mux_stream_shut_down(stream);
        g_clear_pointer(&verbs->mux, rdma_mux_stream_free);
    } else if (record->type == RDMA_MUX_RESPONSE) {
        receive_answer(verbs, record);
    } else if (record->type == RDMA_MUX_REQUEST &&
               record->operation == RDMA_MUX_MAD) {
        receive_mad(verbs, record);
    } else {
        rdma_verbs_warn(verbs, RDMA_STAT_rx_drop_mads,
                        "mad-chardev= does not lead to rdmacm-mux: it sent a "
                        "record that makes no sense");
        rdma_mux_stream_shut_down(stream);
    }
    rdma_verbs_unlock(verbs);
}

void rdma_verbs_set_mux(RdmaBackend *backend, int fd)
{
    VerbsBackend *verbs = (VerbsBackend *)backend;
    GHashTableIter iter;
    void *value;

    g_clear_pointer(&verbs->mux, rdma_mux_stream_free);
    verbs->mux_answers_due = 0;
    if (fd < 0) {
        return;
    }
    verbs->mux =
        rdma_mux_stream_new(fd, verbs->mad_loop.context, handle_record, verbs);
    rdma_thread(backend->dev)->stats[RDMA_STAT_mux_connections]++;
    g_hash_table_iter_init(&iter, verbs->gids);
    while (g_hash_table_iter_next(&iter, NULL, &value)) {
        const VerbsGid *vgid = value;

        if (vgid->announced) {
            rdma_verbs_send_to_mux(verbs, RDMA_MUX_REGISTER_GID, &vgid->gid);
        }
    }
}
