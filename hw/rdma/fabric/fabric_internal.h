/*
 * The state of the same-host link.
 *
 * Only the files of this folder use it. Each field says what guards it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_INTERNAL_H
#define FABRIC_INTERNAL_H

#include <errno.h>
#include <unistd.h>

#include "fabric.h"
#include "hw/rdma/util/rdma_epoll.h"

#define FABRIC_SOCKET_TYPE (SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK)

struct Fabric {
    const FabricOps *ops;
    void *owner;
    char *path; /* NULL: it has only the group */
    bool copies_once;
    bool in_group;
    int directory;
    int epoll;
    RdmaWatch reap;

    /* Under the device's lock. */
    bool wanted;
    bool left; /* it left since the last rdma_fabric_reap */
    bool bound; /* the directory has our socket */
    uint8_t mac[RDMA_MAC_BYTES];

    /* Under the group's lock. */
    uint8_t group_mac[RDMA_MAC_BYTES];
    GQueue invitations; /* of sockets */

    /* The callbacks' own. */
    GQueue connections;
    RdmaWatch listener;
    RdmaWatch retry;
    bool joined; /* or tried to; from then on it retries */
    bool retrying;
    unsigned failed_joins;
};

static inline void rdma_fabric_lock(Fabric *fabric)
{
    fabric->ops->lock(fabric->owner);
}

static inline void rdma_fabric_unlock(Fabric *fabric)
{
    fabric->ops->unlock(fabric->owner);
}

/* fabric_directory.c. Called without the lock. */
/* Joins or leaves as wanted, and drops the peers that have failed. */
void rdma_fabric_reap(void *opaque);
void rdma_fabric_accept(void *opaque);
void rdma_fabric_retry(void *opaque);
void rdma_fabric_leave(Fabric *fabric);
/* Looks through the directory again a little later. */
void rdma_fabric_retry_later(Fabric *fabric);

/* fabric_group.c */
void rdma_fabric_group_set_member(Fabric *fabric, const uint8_t *mac);
bool rdma_fabric_group_has(const Fabric *fabric, const uint8_t *mac);
/* These two are called without the lock. */
void rdma_fabric_group_invite(Fabric *fabric);
void rdma_fabric_group_accept(Fabric *fabric);

/* fabric_connection.c. Called without the lock. */
/* Takes the socket. The MAC is the one we connected to; NULL if we accepted. */
void rdma_fabric_connect(Fabric *fabric, int fd, const uint8_t *connected_to,
                         bool in_group);
bool rdma_fabric_is_connected(const Fabric *fabric, const uint8_t *mac);
/* All connections, or only those whose peer has failed. */
void rdma_fabric_disconnect(Fabric *fabric, bool all);

#endif
