/*
 * One RoCE port of a host adapter: opening it, and reading its GIDs.
 *
 * The verbs backend and rdmacm-mux call it. The calls can block, so they hold
 * no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef HOST_PORT_H
#define HOST_PORT_H

#include <infiniband/verbs.h>

#include "hw/rdma/address/rdma_gid.h"

/* Address handles and MADs name a GID by eight bits. */
#define RDMA_HOST_GIDS 256

typedef struct RdmaHostPort {
    struct ibv_context *context;
    struct ibv_device_attr device;
    struct ibv_port_attr attr; /* as it was when opened */
    uint8_t number;
    char *name; /* the adapter's */
    char *interface;
} RdmaHostPort;

/* The RoCEv2 GIDs of the port's interface, by index. The others are zero. */
typedef struct RdmaHostGids {
    RdmaGid gid[RDMA_HOST_GIDS];
    bool full; /* no index that we can name is free */
} RdmaHostGids;

/* The options' names, for error messages. */
typedef struct RdmaHostPortOptions {
    const char *device;
    const char *port;
    const char *interface;
} RdmaHostPortOptions;

/*
 * The interface may be NULL. Returns NULL, or a message that the caller frees.
 * The port must be closed either way.
 */
char *rdma_host_port_open(RdmaHostPort *port, const char *device,
                          unsigned number, const char *interface,
                          const RdmaHostPortOptions *options);
void rdma_host_port_close(RdmaHostPort *port);

void rdma_host_port_read_gids(const RdmaHostPort *port, RdmaHostGids *gids);
/* Returns the GID's index, or -1. */
int rdma_host_gids_find(const RdmaHostGids *gids, const RdmaGid *gid);
bool rdma_host_port_gid_at(const RdmaHostPort *port, unsigned index,
                           RdmaGid *gid);
/* Looks at every interface. Returns true if the host cannot list them. */
bool rdma_host_has_address(const RdmaGid *gid);

#endif
