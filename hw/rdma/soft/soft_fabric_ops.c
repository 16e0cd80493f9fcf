/*
 * The soft backend's side of FabricOps.
 *
 * The fabric's thread calls these, with the device lock for all but `lock`.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/fabric/fabric.h"
#include "soft_peers.h"
#include "soft_state.h"

static void lock(void *soft)
{
    rdma_device_lock(((SoftBackend *)soft)->base.dev);
}

static void unlock(void *soft)
{
    rdma_device_unlock(((SoftBackend *)soft)->base.dev);
}

static bool add_peer(void *soft, FabricPeer *rings)
{
    return rdma_soft_add_peer(soft, rings);
}

static void remove_peer(FabricPeer *rings)
{
    rdma_soft_remove_peer(rings->link);
}

static bool has_output(const FabricPeer *rings)
{
    return rdma_soft_has_senders(&((SoftPeer *)rings->link)->link);
}

static void drain(FabricPeer *rings)
{
    rdma_soft_peer_receive(rings->link);
}

static void serve(void *soft)
{
    rdma_soft_serve(soft);
}

static bool may_serve(void *soft)
{
    RdmaDevice *dev = ((SoftBackend *)soft)->base.dev;

    return dev->host_ops->may_dma(dev->host);
}

static void schedule(void *soft)
{
    rdma_device_schedule(((SoftBackend *)soft)->base.dev);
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
    .has_output = has_output,
    .drain = drain,
    .serve = serve,
    .may_serve = may_serve,
    .schedule = schedule,
    .peer_refused = peer_refused,
    .join_failed = join_failed,
};
