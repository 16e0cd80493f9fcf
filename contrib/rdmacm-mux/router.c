/*
 * The clients, and where each MAD goes.
 *
 * A MAD goes by its destination GID alone. Nothing is kept about connections,
 * so guests may pick the same ids, idle for any time, and outlive the daemon.
 *
 * The listener, the clients' streams and adapter.c call it, in the main loop.
 * It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <infiniband/umad_types.h>
#include <unistd.h>

#include "mux.h"

#define MAX_CLIENTS 256
#define MAX_GIDS_PER_CLIENT 256

typedef struct Client {
    MuxRouter *router;
    RdmaMuxStream *stream;
    MuxSendQueue *queue;
    GQueue gids; /* the keys of router->owners */
    int pid;
} Client;

void mux_router_init(MuxRouter *router)
{
    *router = (MuxRouter){
        .allowed = g_array_new(false, false, sizeof(RdmaPrefix)),
        .owners = g_hash_table_new(rdma_gid_hash, rdma_gid_keys_equal),
    };
}

static Client *owner_of(const MuxRouter *router, const RdmaGid *gid)
{
    return g_hash_table_lookup(router->owners, gid);
}

static uint32_t refuse_gid(const Client *client, const RdmaGid *gid,
                           uint32_t status, const char *reason)
{
    mux_log("process %d cannot have %s: %s", client->pid,
            rdma_gid_text(gid).text, reason);
    return status;
}

static uint32_t register_gid(Client *client, const RdmaGid *gid)
{
    MuxRouter *router = client->router;
    const Client *owner = owner_of(router, gid);

    if (owner) {
        return owner == client ? RDMA_MUX_OK :
                                 refuse_gid(client, gid, RDMA_MUX_EXISTS,
                                            "another client has it");
    }
    if (!rdma_gid_is_unicast(gid)) {
        return refuse_gid(client, gid, RDMA_MUX_INVALID, "it is not unicast");
    }
    if (router->allowed->len && !rdma_prefixes_match(router->allowed, gid)) {
        return refuse_gid(client, gid, RDMA_MUX_DENIED,
                          "it is outside --allow");
    }
    if (client->gids.length == MAX_GIDS_PER_CLIENT) {
        return refuse_gid(client, gid, RDMA_MUX_DENIED, "it has too many");
    }
    if (router->addresses && !mux_addresses_claim(router->addresses, gid)) {
        return RDMA_MUX_DENIED;
    }
    g_queue_push_tail(&client->gids, g_memdup2(gid, sizeof(*gid)));
    g_hash_table_insert(router->owners, client->gids.tail->data, client);
    mux_log("process %d has %s", client->pid, rdma_gid_text(gid).text);
    return RDMA_MUX_OK;
}

static uint32_t unregister_gid(Client *client, const RdmaGid *gid)
{
    MuxRouter *router = client->router;
    const Client *owner = owner_of(router, gid);
    void *key;

    if (owner != client) {
        return owner ? RDMA_MUX_DENIED : RDMA_MUX_NOT_FOUND;
    }
    mux_log("process %d gave up %s", client->pid, rdma_gid_text(gid).text);
    if (router->addresses) {
        mux_addresses_release(router->addresses, gid);
    }
    g_hash_table_steal_extended(router->owners, gid, &key, NULL);
    g_queue_remove(&client->gids, key);
    g_free(key);
    return RDMA_MUX_OK;
}

void mux_router_deliver(MuxRouter *router, RdmaMuxRecord *record)
{
    const Client *client = owner_of(router, &record->gid);

    mux_log_mad(mux_peer_of(record), &record->gid, record->mad,
                !client ? "dropped, as no client has that address" :
                rdma_mux_stream_send(client->stream, record) ?
                          "delivered" :
                          "dropped, as the client is not reading");
}

/* The host's kernel and its subnet's managers are no business of a guest's. */
static bool is_cm_message(const RdmaMuxRecord *record)
{
    struct umad_hdr header;

    memcpy(&header, record->mad, sizeof(header));
    return record->mad_length >= sizeof(header) &&
           record->mad_length <= sizeof(record->mad) &&
           header.base_version == UMAD_BASE_VERSION &&
           header.mgmt_class == UMAD_CLASS_CM &&
           header.method == UMAD_METHOD_SEND;
}

static void swap_addresses(const RdmaMuxRecord *sent, RdmaMuxRecord *received)
{
    *received = (RdmaMuxRecord){
        .operation = RDMA_MUX_MAD,
        .gid = *mux_peer_of(sent),
        .mad_length = sent->mad_length,
        .umad.addr.qpn = GUINT32_TO_BE(1),
        .umad.addr.grh_present = true,
        .umad.addr.hop_limit = sent->umad.addr.hop_limit,
        .umad.addr.traffic_class = sent->umad.addr.traffic_class,
        .umad.addr.flow_label = sent->umad.addr.flow_label,
    };
    memcpy(received->umad.addr.gid, &sent->gid, sizeof(sent->gid));
    memcpy(received->mad, sent->mad, sent->mad_length);
}

static uint32_t route_mad(Client *client, const RdmaMuxRecord *record)
{
    const RdmaGid *peer = mux_peer_of(record);
    RdmaMuxRecord local;

    if (owner_of(client->router, &record->gid) != client) {
        return RDMA_MUX_DENIED;
    }
    if (!is_cm_message(record) || !rdma_gid_is_unicast(peer) ||
        rdma_gid_is_ipv4(peer) != rdma_gid_is_ipv4(&record->gid)) {
        return RDMA_MUX_INVALID;
    }
    if (owner_of(client->router, peer)) {
        swap_addresses(record, &local);
        mux_router_deliver(client->router, &local);
        return RDMA_MUX_OK;
    }
    return mux_send_queue_add(client->queue, record) ? RDMA_MUX_OK :
                                                       RDMA_MUX_DENIED;
}

static void remove_client(Client *client)
{
    while (client->gids.head) {
        unregister_gid(client, g_queue_peek_head(&client->gids));
    }
    g_queue_remove(&client->router->clients, client);
    rdma_mux_stream_free(client->stream);
    mux_send_queue_free(client->queue);
    g_free(client);
}

static void handle_record(void *opaque, RdmaMuxStream *stream,
                          const RdmaMuxRecord *record)
{
    Client *client = opaque;
    RdmaMuxRecord answer;

    /* There is no finding the next record in a stream that is out of step. */
    if (!record || record->type != RDMA_MUX_REQUEST) {
        mux_log("process %d %s", client->pid,
                record ? "sent something other than a request" : "has left");
        remove_client(client);
        return;
    }
    answer = *record;
    answer.type = RDMA_MUX_RESPONSE;
    switch (record->operation) {
    case RDMA_MUX_REGISTER_GID:
        answer.status = register_gid(client, &record->gid);
        break;
    case RDMA_MUX_UNREGISTER_GID:
        answer.status = unregister_gid(client, &record->gid);
        break;
    case RDMA_MUX_MAD:
        answer.status = route_mad(client, record);
        break;
    default:
        answer.status = RDMA_MUX_INVALID;
        break;
    }
    rdma_mux_stream_send(stream, &answer);
}

void mux_router_add_client(void *opaque, int fd)
{
    MuxRouter *router = opaque;
    struct ucred peer = { 0 };
    socklen_t size = sizeof(peer);
    Client *client;

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    if (router->clients.length == MAX_CLIENTS) {
        mux_log("process %d is refused: there are %d clients already", peer.pid,
                MAX_CLIENTS);
        close(fd);
        return;
    }
    client = g_new0(Client, 1);
    client->router = router;
    client->pid = peer.pid;
    client->queue = mux_send_queue_new(router->adapter);
    client->stream = rdma_mux_stream_new(fd, NULL, handle_record, client);
    g_queue_push_tail(&router->clients, client);
    mux_log("process %d has connected", client->pid);
}

void mux_router_destroy(MuxRouter *router)
{
    while (router->clients.head) {
        remove_client(g_queue_peek_head(&router->clients));
    }
    g_hash_table_destroy(router->owners);
    g_array_unref(router->allowed);
}
