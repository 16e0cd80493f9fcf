/*
 * The soft backend's side of FabricOps.
 *
 * The fabric calls these from the engine, with the locks that fabric.h says.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hw/rdma/core/engine/rdma_engine.h"
#include "hw/rdma/core/rdma_stats.h"
#include "hw/rdma/fabric/fabric.h"
#include "hw/rdma/soft/soft_state.h"
#include "shm_peers.h"

static void lock(void *soft)
{
    rdma_device_lock(((SoftBackend *)soft)->base.dev);
}

static void unlock(void *soft)
{
    rdma_device_unlock(((SoftBackend *)soft)->base.dev);
}

static bool add_peer(void *soft, FabricPeer *connection)
{
    return rdma_soft_add_peer(soft, connection);
}

static void remove_peer(FabricPeer *connection)
{
    rdma_soft_remove_peer(connection->link);
}

static void notified(FabricPeer *connection)
{
    rdma_soft_activate_peer(connection->link);
}

static bool drain(FabricPeer *connection)
{
    SoftPeer *peer = connection->link;
    RdmaDevice *dev = peer->rings[0].link.soft->base.dev;

    if (dev->host_ops->may_dma(dev->host)) {
        rdma_soft_drain_peer(peer);
    } else if (rdma_soft_peer_is_ready(peer)) {
        rdma_soft_activate_peer(peer);
        rdma_engine_delegate(dev->engine);
        return false;
    }
    return true;
}

static const FabricFiles *ram_to_share(void *owner)
{
    SoftBackend *soft = owner;

    if (!soft->ram_files.count) {
        rdma_stats_warn(soft->base.dev,
                        "%s needs guest RAM from "
                        "memory-backend-memfd, without hugetlb=on or an IOMMU, "
                        "so what this VM sends is copied twice",
                        soft->in_group ? "copying once" : "fabric-copies=1");
    }
    return &soft->ram_files;
}

static void peer_refused(void *soft, const char *reason)
{
    RdmaDevice *dev = ((SoftBackend *)soft)->base.dev;

    rdma_stats_note(dev, RDMA_STAT_fabric_failures, 0, 0);
    rdma_stats_warn(dev, "a peer in the fabric= directory is ignored: %s",
                    reason);
}

static void join_failed(void *soft, const char *path, const char *reason)
{
    rdma_stats_warn(((SoftBackend *)soft)->base.dev,
                    "cannot join the fabric in %s, so RDMA uses the netdev: %s",
                    path, reason);
}

const FabricOps rdma_soft_fabric_ops = {
    .lock = lock,
    .unlock = unlock,
    .add_peer = add_peer,
    .remove_peer = remove_peer,
    .notified = notified,
    .drain = drain,
    .ram_to_share = ram_to_share,
    .peer_refused = peer_refused,
    .join_failed = join_failed,
};
