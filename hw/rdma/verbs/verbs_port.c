/*
 * The host port's state, and which addresses the guest may use on it.
 *
 * A GID works only while the host's interface has that address. The guest's
 * bind always succeeds, since its driver would never try again.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_port.h"

#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/core/rdma_stats.h"
#include "hw/rdma/mux/host_port.h"
#include "hw/rdma/mux/mux_protocol.h"
#include "hw/rdma/trace.h"
#include "verbs_ah.h"

#define MAX_GRANTED 256

static const char host_had_it[] = "the host had it first";

void rdma_verbs_set_port(VerbsBackend *verbs, const struct ibv_port_attr *attr)
{
    verbs->port_up = attr->state == IBV_PORT_ACTIVE;
    verbs->port_mtu = RDMA_MIN_MTU
                      << (CLAMP(attr->active_mtu, IBV_MTU_256, IBV_MTU_4096) -
                          IBV_MTU_256);
}

void rdma_verbs_query_port(RdmaBackend *backend)
{
    VerbsBackend *verbs = (VerbsBackend *)backend;
    const RdmaHostPort *port = &verbs->port;
    bool was_up = verbs->port_up;
    struct ibv_port_attr attr;

    if (VERBS_UNLOCKED(verbs,
                       ibv_query_port(port->context, port->number, &attr))) {
        verbs->port_up = false;
    } else {
        rdma_verbs_set_port(verbs, &attr);
    }
    if (verbs->port_up != was_up) {
        rdma_port_link_changed(backend->dev);
    }
}

void rdma_verbs_limit_link(RdmaBackend *backend, RdmaLinkState *link)
{
    const VerbsBackend *verbs = (VerbsBackend *)backend;

    link->up &= verbs->port_up;
    link->mtu = MIN(link->mtu, verbs->port_mtu + RDMA_HEADER_ALLOWANCE);
}

static void read_host_gids(VerbsBackend *verbs, RdmaHostGids *table)
{
    rdma_verbs_unlock(verbs);
    rdma_host_port_read_gids(&verbs->port, table);
    rdma_verbs_lock(verbs);
    verbs->gid_table_full = table->full;
}

static void set_host_index(VerbsBackend *verbs, VerbsGid *vgid, int index)
{
    rdma_verbs_ah_flush_source(verbs, vgid);
    vgid->host_index = index;
    vgid->generation = ++verbs->gid_generation;
    trace_rdma_verbs_gid(rdma_gid_text(&vgid->gid).text, index);
}

void rdma_verbs_refresh_gids(VerbsBackend *verbs)
{
    GHashTableIter iter;
    RdmaHostGids table;
    void *value;

    read_host_gids(verbs, &table);
    g_hash_table_iter_init(&iter, verbs->gids);
    while (g_hash_table_iter_next(&iter, NULL, &value)) {
        VerbsGid *vgid = value;
        int index = rdma_host_gids_find(&table, &vgid->gid);

        if (index != vgid->host_index) {
            set_host_index(verbs, vgid, index);
        }
    }
}

static void refresh_job(RdmaDevice *dev, void *data G_GNUC_UNUSED)
{
    rdma_verbs_of(dev)->refresh_queued = false;
    rdma_verbs_refresh_gids(rdma_verbs_of(dev));
    rdma_verbs_query_port(dev->backend);
}

void rdma_verbs_refresh_later(VerbsBackend *verbs)
{
    if (!verbs->refresh_queued) {
        verbs->refresh_queued = true;
        rdma_device_control(verbs->base.dev, refresh_job, NULL);
    }
}

static int compare_gids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(RdmaGid));
}

static void remember_grant(VerbsBackend *verbs, const RdmaGid *gid)
{
    if (!g_queue_find_custom(&verbs->granted, gid, compare_gids)) {
        g_queue_push_tail(&verbs->granted, g_memdup2(gid, sizeof(*gid)));
    }
    if (verbs->granted.length > MAX_GRANTED) {
        g_free(g_queue_pop_head(&verbs->granted));
    }
}

/*
 * A guest's address is added to the host only after the bind. So an address
 * that the host has already is the host's own.
 */
static const char *check_address(VerbsBackend *verbs, const RdmaGid *gid,
                                 bool in_host_table)
{
    const RdmaPrefix *prefix = rdma_prefixes_match(verbs->prefixes, gid);

    if (!rdma_gid_is_unicast(gid)) {
        return "it is not a unicast address";
    }
    if (verbs->prefixes->len && !prefix) {
        return "it is outside gid-prefixes=";
    }
    if ((prefix && prefix->bits == RDMA_GID_BITS) ||
        g_queue_find_custom(&verbs->granted, gid, compare_gids)) {
        return NULL;
    }
    if (in_host_table || VERBS_UNLOCKED(verbs, rdma_host_has_address(gid))) {
        return host_had_it;
    }
    return NULL;
}

void rdma_verbs_send_to_mux(VerbsBackend *verbs, uint32_t operation,
                            const RdmaGid *gid)
{
    RdmaMuxRecord record = { .operation = operation, .gid = *gid };

    verbs->mux_answers_due +=
        verbs->mux && rdma_mux_stream_send(verbs->mux, &record);
}

void rdma_verbs_announce(VerbsBackend *verbs, VerbsGid *vgid, bool bound)
{
    RdmaDevice *dev = verbs->base.dev;

    if (vgid->refusal || vgid->announced == bound) {
        return;
    }
    vgid->announced = bound;
    rdma_verbs_send_to_mux(
        verbs, bound ? RDMA_MUX_REGISTER_GID : RDMA_MUX_UNREGISTER_GID,
        &vgid->gid);
    dev->host_ops->announce_gid(dev->host, verbs->port.interface, &vgid->gid,
                                bound);
}

char *rdma_verbs_explain_refusal(const VerbsGid *vgid)
{
    g_autofree char *address = g_strdup(rdma_gid_text(&vgid->gid).text);

    if (vgid->refusal == host_had_it) {
        return g_strdup_printf(
            "the guest may not use the address %s: %s, so it is taken for the "
            "host's own; if it was added for this guest, give the device "
            "gid-prefixes=%s, with + between addresses",
            address, host_had_it, address);
    }
    return g_strdup_printf("the guest may not use the address %s: %s", address,
                           vgid->refusal ?: vgid->mux_refusal);
}

void rdma_verbs_bind_gid(RdmaBackend *backend, const RdmaGid *gid)
{
    VerbsBackend *verbs = (VerbsBackend *)backend;
    VerbsGid *vgid = g_new0(VerbsGid, 1);
    RdmaHostGids table;

    read_host_gids(verbs, &table);
    vgid->gid = *gid;
    set_host_index(verbs, vgid, rdma_host_gids_find(&table, gid));
    vgid->refusal = check_address(verbs, gid, vgid->host_index >= 0);
    g_hash_table_insert(verbs->gids, &vgid->gid, vgid);
    if (!vgid->refusal) {
        remember_grant(verbs, gid);
        rdma_verbs_announce(verbs, vgid, !backend->dev->quiesced);
    } else if (vgid->refusal == host_had_it) {
        g_autofree char *reason = rdma_verbs_explain_refusal(vgid);

        /* Warn now, since a program that only listens would hear nothing. */
        rdma_stats_warn(backend->dev, "%s", reason);
    }
}

void rdma_verbs_unbind_gid(RdmaBackend *backend, const RdmaGid *gid)
{
    VerbsBackend *verbs = (VerbsBackend *)backend;
    VerbsGid *vgid = g_hash_table_lookup(verbs->gids, gid);

    /* A load that failed may not have come to this address. */
    if (vgid) {
        rdma_verbs_announce(verbs, vgid, false);
        rdma_verbs_ah_flush_source(verbs, vgid);
        g_hash_table_remove(verbs->gids, gid);
    }
}

const VerbsGid *rdma_verbs_source(VerbsBackend *verbs, const RdmaGid *gid)
{
    const VerbsGid *vgid = g_hash_table_lookup(verbs->gids, gid);

    if (vgid && (vgid->refusal || vgid->mux_refusal)) {
        g_autofree char *reason = rdma_verbs_explain_refusal(vgid);

        rdma_verbs_warn(verbs, RDMA_STAT_gids_refused, "%s", reason);
        return NULL;
    }
    if (vgid && vgid->host_index < 0 && verbs->gid_table_full) {
        rdma_verbs_warn(verbs, RDMA_STAT_gids_missing,
                        "the guest's address %s is not a GID of %s, whose GID "
                        "table is full: remove addresses from %s and add this "
                        "one again, or use another virtual function",
                        rdma_gid_text(gid).text, verbs->port.name,
                        verbs->port.interface);
        return NULL;
    }
    if (!vgid || vgid->host_index < 0) {
        rdma_verbs_warn(verbs, RDMA_STAT_gids_missing,
                        "the guest's address %s is not a GID of %s: add it to "
                        "%s, or run rdmacm-mux with --add-addresses",
                        rdma_gid_text(gid).text, verbs->port.name,
                        verbs->port.interface);
        return NULL;
    }
    return vgid;
}
