/*
 * A device as the monitor shows it, in the same way in every host.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "pvrdma_query.h"

#include "hw/rdma/util/rdma_version.h"

/* As rdma.json names them. */
static const char *const qp_types[] = { "rc", "ud", "gsi", "uc" };
static const char *const qp_states[] = { "reset", "init", "rtr",  "rts",
                                         "sqd",   "sqe",  "error" };
static const char *const links[] = { NULL, "netdev", "loopback", "fabric",
                                     "adapter" };

static const char *backend_name(const PvrdmaProperties *properties)
{
    return properties->verbs.device ? "verbs" : "soft";
}

static bool is_bound(const RdmaGid *gid)
{
    return !rdma_gid_equal(gid, &(RdmaGid){ 0 });
}

/* Returns NULL if the QP has had no error. */
static const char *error_text(RdmaQpError error)
{
    switch (error.event) {
    case RDMA_EVENT_NONE:
        return rdma_status_text(error.status);
    case RDMA_EVENT_QP_REQUEST_ERROR:
        return "the peer sent an invalid request";
    case RDMA_EVENT_QP_ACCESS_ERROR:
        return "the peer's key did not allow its request";
    default:
        return "fatal error";
    }
}

typedef struct Place {
    const PvrdmaWriter *writer;
    void *parent;
} Place;

static void add_any_text(const PvrdmaWriter *writer, void *parent,
                         const char *name, const char *value)
{
    if (value && *value) {
        writer->text(parent, name, value);
    }
}

static void add_qp(const RdmaQpSummary *qp, void *opaque)
{
    const Place *list = opaque;
    const PvrdmaWriter *writer = list->writer;
    void *info = writer->object(list->parent, NULL);

    writer->number(info, "number", qp->number);
    writer->text(info, "type", qp_types[qp->type]);
    writer->text(info, "state", qp_states[qp->attr.state]);
    add_any_text(writer, info, "link", links[qp->transport.link]);
    add_any_text(writer, info, "last-error", error_text(qp->last_error));
    add_any_text(writer, info, "waits-for", qp->waits_for);
    if (qp->attr.mtu) {
        void *peer = writer->object(info, "peer");

        writer->text(peer, "gid", rdma_gid_text(&qp->attr.route.dgid).text);
        writer->number(peer, "number", qp->attr.dest_qpn);
        writer->number(peer, "mtu", qp->attr.mtu);
    }
    if (qp->transport.has_psns) {
        void *psns = writer->object(info, "psns");

        writer->number(psns, "send", qp->transport.send_psn);
        writer->number(psns, "unacknowledged", qp->transport.unacked_psn);
        writer->number(psns, "receive", qp->transport.receive_psn);
    }
}

static void add_failure(const RdmaFailure *failure, void *opaque)
{
    static const char *const kinds[] = { "completion", "refusal", "misuse",
                                         "other" };
    const Place *list = opaque;
    const PvrdmaWriter *writer = list->writer;
    void *info = writer->object(list->parent, NULL);

    writer->number(info, "time-ms", failure->time_ms);
    writer->number(info, "count", failure->count);
    writer->text(info, "kind", kinds[failure->kind]);
    writer->text(info, "what", failure->what);
    add_any_text(writer, info, "cause", failure->cause);
    add_any_text(writer, info, "status", rdma_status_text(failure->status));
    if (failure->qpn) {
        writer->number(info, "qp", failure->qpn);
    }
    if (is_bound(&failure->peer)) {
        writer->text(info, "peer", rdma_gid_text(&failure->peer).text);
    }
    if (failure->peer_qpn) {
        writer->number(info, "peer-qp", failure->peer_qpn);
    }
}

static void add_gids(const RdmaDeviceSummary *dev, const PvrdmaWriter *writer,
                     void *list)
{
    for (int index = 0; index < RDMA_GID_TABLE_LEN; index++) {
        if (is_bound(&dev->gids[index])) {
            void *gid = writer->object(list, NULL);

            writer->number(gid, "index", index);
            writer->text(gid, "address", rdma_gid_text(&dev->gids[index]).text);
        }
    }
}

void pvrdma_query(Pvrdma *pv, const PvrdmaProperties *properties, bool with_qps,
                  const PvrdmaWriter *writer, void *info)
{
    void *port = writer->object(info, "port");
    void *objects = writer->object(info, "objects");
    RdmaDeviceSummary dev;

    pvrdma_describe(pv, &dev);
    writer->text(info, "version", PVRDMA_VERSION);
    writer->text(info, "backend", backend_name(properties));
    add_any_text(writer, info, "ibdev", properties->verbs.device);
    add_any_text(writer, info, "fabric", properties->fabric);
    writer->flag(info, "driver-active", dev.active);
    writer->flag(port, "up", dev.link.up);
    writer->number(port, "mtu", dev.active_mtu);
    writer->text(port, "mac", rdma_mac_text(dev.link.mac).text);
    add_gids(&dev, writer, writer->list(info, "gids"));
    writer->number(objects, "contexts", dev.contexts);
    writer->number(objects, "pds", dev.pds);
    writer->number(objects, "mrs", dev.mrs);
    writer->number(objects, "cqs", dev.cqs);
    writer->number(objects, "srqs", dev.srqs);
    writer->number(objects, "qps", dev.qps);
    pvrdma_foreach_failure(pv, add_failure,
                           &(Place){ writer, writer->list(info, "failures") });
    if (with_qps) {
        pvrdma_foreach_qp(pv, add_qp,
                          &(Place){ writer, writer->list(info, "qps") });
    }
}

typedef struct RuleList {
    Place place;
    const char *path;
    const char *id;
} RuleList;

static void add_rule(const RdmaFaultSummary *rule, void *opaque)
{
    const RuleList *list = opaque;
    const PvrdmaWriter *writer = list->place.writer;
    void *info = writer->object(list->place.parent, NULL);

    writer->text(info, "path", list->path);
    add_any_text(writer, info, "id", list->id);
    writer->number(info, "rule", rule->number);
    writer->text(info, "fault", rule->fault);
    writer->text(info, "arguments", rule->arguments);
    writer->number(info, "seen", rule->seen);
    writer->number(info, "hits", rule->hits);
}

void pvrdma_query_faults(Pvrdma *pv, const char *path, const char *id,
                         const PvrdmaWriter *writer, void *list)
{
    pvrdma_foreach_rule(pv, add_rule,
                        &(RuleList){ { writer, list }, path, id });
}

static void print_qp(const RdmaQpSummary *qp, void *text)
{
    const RdmaQpTransportInfo *transport = &qp->transport;

    g_string_append_printf(text, "  QP 0x%06x: %s, %s", qp->number,
                           qp_types[qp->type], qp_states[qp->attr.state]);
    if (qp->attr.mtu) {
        g_string_append_printf(text, ", peer %s QP 0x%06x, MTU %u",
                               rdma_gid_text(&qp->attr.route.dgid).text,
                               qp->attr.dest_qpn, qp->attr.mtu);
    }
    if (transport->link) {
        g_string_append_printf(text, ", link %s", links[transport->link]);
    }
    if (transport->has_psns) {
        g_string_append_printf(
            text,
            "\n    PSNs: send 0x%06x, unacknowledged 0x%06x, receive 0x%06x",
            transport->send_psn, transport->unacked_psn,
            transport->receive_psn);
    }
    if (error_text(qp->last_error)) {
        g_string_append_printf(text, "\n    last error: %s",
                               error_text(qp->last_error));
    }
    if (*qp->waits_for) {
        g_string_append_printf(text, "\n    waits for %s", qp->waits_for);
    }
    g_string_append_c((GString *)text, '\n');
}

void pvrdma_print(Pvrdma *pv, const PvrdmaProperties *properties, GString *text)
{
    RdmaDeviceSummary dev;

    pvrdma_describe(pv, &dev);
    g_string_append_printf(text, ": backend %s", backend_name(properties));
    if (properties->verbs.device) {
        g_string_append_printf(text, ", ibdev %s", properties->verbs.device);
    }
    if (properties->fabric) {
        g_string_append_printf(text, ", fabric %s", properties->fabric);
    }
    g_string_append_printf(text, ", driver %s\n  port: %s, MTU %u, MAC %s\n",
                           dev.active ? "active" : "not loaded",
                           dev.link.up ? "up" : "down", dev.active_mtu,
                           rdma_mac_text(dev.link.mac).text);
    for (int index = 0; index < RDMA_GID_TABLE_LEN; index++) {
        if (is_bound(&dev.gids[index])) {
            g_string_append_printf(text, "  GID %d: %s\n", index,
                                   rdma_gid_text(&dev.gids[index]).text);
        }
    }
    g_string_append_printf(
        text,
        "  objects: contexts %u, PDs %u, MRs %u, CQs %u, SRQs %u, QPs %u\n",
        dev.contexts, dev.pds, dev.mrs, dev.cqs, dev.srqs, dev.qps);
    pvrdma_foreach_qp(pv, print_qp, text);
}
