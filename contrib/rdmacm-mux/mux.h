/*
 * rdmacm-mux shares a host adapter's connection manager between VMs.
 *
 * Everything runs in the main loop, except the calls that send a MAD to the
 * network. A function that returns char * gives NULL, or a message to free.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef MUX_H
#define MUX_H

#include "hw/rdma/mux/host_port.h"
#include "hw/rdma/mux/mux_stream.h"
#include "hw/rdma/util/rdma_listener.h"

/* log.c. Clients cause most lines, so their rate is limited. */
void mux_log(const char *format, ...) G_GNUC_PRINTF(1, 2);
void mux_log_set_verbose(bool verbose);
void mux_log_mad(const RdmaGid *from, const RdmaGid *to, const uint8_t *mad,
                 const char *fate);

/* socket.c */
typedef struct MuxSocket {
    RdmaSocketAddress address;
    uid_t user;
    gid_t group;
    mode_t mode;
} MuxSocket;
/* The owner may be NULL. */
char *mux_socket_parse(MuxSocket *wanted, const char *path, const char *owner,
                       const char *mode);
/* The caller frees *listener, even after a failure. */
char *mux_socket_listen(RdmaListener **listener, const MuxSocket *wanted,
                        RdmaAccept *accepted, void *opaque);

/* adapter.c: the host's QP1. A record names the guest's GID and its peer's. */
typedef struct MuxAdapter MuxAdapter;
/* `received` gets NULL if the adapter is removed. */
char *mux_adapter_open(MuxAdapter **opened, const RdmaHostPort *port,
                       void (*received)(void *opaque, RdmaMuxRecord *record),
                       void *opaque);
void mux_adapter_close(MuxAdapter *adapter);
/* Sends from another thread, then calls back in the main loop with an errno. */
void mux_adapter_send(MuxAdapter *adapter, const RdmaMuxRecord *record,
                      void (*sent)(void *opaque, const RdmaMuxRecord *record,
                                   int error),
                      void *opaque);

static inline const RdmaGid *mux_peer_of(const RdmaMuxRecord *record)
{
    return (const RdmaGid *)record->umad.addr.gid;
}

/* send_queue.c: one client's MADs, on their way to the network. */
typedef struct MuxSendQueue MuxSendQueue;
MuxSendQueue *mux_send_queue_new(MuxAdapter *adapter);
/* The queued MADs are still sent. */
void mux_send_queue_free(MuxSendQueue *queue);
/* Returns false if the queue is full. */
bool mux_send_queue_add(MuxSendQueue *queue, const RdmaMuxRecord *record);

/* netlink.c. The caller closes *opened even if opening fails. */
struct nlmsghdr;
typedef struct MuxNetlink MuxNetlink;
char *mux_netlink_open(MuxNetlink **opened);
void mux_netlink_close(MuxNetlink *netlink);
struct nlmsghdr *mux_netlink_begin(MuxNetlink *netlink, uint16_t type,
                                   uint16_t flags, size_t header_bytes);
/* Sends the begun message, which the answers overwrite. Returns an errno. */
int mux_netlink_exchange(MuxNetlink *netlink,
                         int (*answer)(const struct nlmsghdr *, void *),
                         void *opaque);

/* steering.c */
char *mux_steering_add(MuxNetlink *netlink, const GArray *prefixes);
void mux_steering_remove(MuxNetlink *netlink, const GArray *prefixes);

/* announce.c. Returns an errno. */
int mux_announce(const char *interface, const RdmaGid *gid);

/* addresses.c: the guests' addresses on the host's interface. */
typedef struct MuxAddresses MuxAddresses;
char *mux_addresses_open(MuxAddresses **opened, const char *interface,
                         GArray *prefixes, bool steer);
void mux_addresses_close(MuxAddresses *addresses, bool keep);
/* Returns false if the guest cannot have the GID. Ignores other prefixes. */
bool mux_addresses_claim(MuxAddresses *addresses, const RdmaGid *gid);
void mux_addresses_release(MuxAddresses *addresses, const RdmaGid *gid);

/* router.c: the clients, and which GIDs are whose. */
typedef struct MuxRouter {
    RdmaHostPort port;
    MuxAdapter *adapter;
    MuxAddresses *addresses; /* NULL unless asked for */
    GArray *allowed; /* of RdmaPrefix; empty: any */
    GHashTable *owners; /* each registered GID's client */
    GQueue clients;
} MuxRouter;

void mux_router_init(MuxRouter *router);
void mux_router_destroy(MuxRouter *router);
void mux_router_add_client(void *router, int fd);
void mux_router_deliver(MuxRouter *router, RdmaMuxRecord *record);

#endif
