/*
 * The other VMs on this host, once the fabric has set up rings with them: the
 * soft backend's side of FabricOps.
 *
 * The fabric and the backend add and remove peers with the device lock alone.
 * The other functions may share it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "shm_peers.h"

#include "hw/rdma/core/engine/rdma_engine.h"
#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_port.h"

bool rdma_soft_peer_is_ready(SoftPeer *peer)
{
    return peer->rings->shm->peers_usable &&
           (rdma_soft_ring_is_ready(&peer->rings[FABRIC_PRIORITY]) ||
            rdma_soft_ring_is_ready(&peer->rings[FABRIC_BULK]));
}

SoftLink *rdma_soft_peer_link(SoftShm *shm, const uint8_t *mac)
{
    for (uint32_t i = 0; i < shm->peers_end && shm->peers_usable; i++) {
        SoftPeer *peer = shm->peers[i];

        if (peer && memcmp(peer->connection->mac, mac, RDMA_MAC_BYTES) == 0) {
            return &peer->rings[FABRIC_PRIORITY].link;
        }
    }
    return NULL;
}

static void set_usable(SoftShm *shm, bool usable, const uint8_t *mac)
{
    if (usable == shm->peers_usable) {
        return;
    }
    shm->peers_usable = usable;
    shm->ops->peers_changed(shm->dev);
    rdma_fabric_set_member(shm->fabric, usable ? mac : NULL);
    for (uint32_t i = 0; i < shm->peers_end && usable; i++) {
        if (shm->peers[i]) {
            rdma_soft_activate_peer(shm->peers[i]);
        }
    }
}

void rdma_soft_follow_port(SoftShm *shm)
{
    RdmaDevice *dev = shm->dev;
    RdmaLinkState port = rdma_port_link(dev);

    shm->ethernet_mtu = port.mtu;
    set_usable(shm, port.up && !port.frames_only && dev->active && !dev->paused,
               port.mac);
}

static void rejoin(SoftShm *shm)
{
    set_usable(shm, false, NULL);
    for (uint32_t i = 0; i < shm->peers_end; i++) {
        if (shm->peers[i]) {
            g_clear_pointer(&shm->peers[i]->descriptors, g_free);
        }
    }
    rdma_soft_follow_port(shm);
}

static bool has_file(const FabricFiles *files, int fd)
{
    for (size_t i = 0; i < files->count; i++) {
        if (files->fds[i] == fd) {
            return true;
        }
    }
    return false;
}

/*
 * Peers get the files of RAM when they connect, so a change means reconnecting.
 * Reconnecting also revokes every zero-copy descriptor, which a host with a
 * group relies on after any change.
 */
void rdma_soft_follow_ram(SoftShm *shm)
{
    const RdmaRam *ram = &shm->dev->ram;
    FabricFiles files = { 0 };

    for (size_t i = 0; i < ram->count && shm->copies_once; i++) {
        int fd = ram->ranges[i].fd;

        if (fd >= 0 && files.count < FABRIC_MAX_FILES &&
            !has_file(&files, fd) && rdma_fabric_safe_bytes(fd)) {
            files.fds[files.count++] = fd;
        }
    }
    if (shm->in_group || files.count != shm->ram_files.count ||
        memcmp(files.fds, shm->ram_files.fds, sizeof(files.fds)) != 0) {
        shm->ram_files = files;
        rejoin(shm);
    }
}

bool rdma_soft_add_peer(void *owner, FabricPeer *connection)
{
    SoftShm *shm = owner;
    RdmaDevice *dev = shm->dev;
    SoftPeer *peer = RDMA_NEW(dev, SoftPeer, 1);

    if (!peer) {
        return false;
    }
    while (shm->peers[peer->index]) {
        peer->index++;
    }
    peer->connection = connection;
    for (unsigned ring = 0; ring < FABRIC_RINGS; ring++) {
        rdma_soft_ring_init(&peer->rings[ring], shm, peer, ring);
    }
    peer->rings[FABRIC_PRIORITY].link.bulk = &peer->rings[FABRIC_BULK].link;
    peer->descriptors = connection->copies_once ?
                            RDMA_NEW(dev, SoftDescriptor, FABRIC_SLOTS) :
                            NULL;
    connection->link = shm->peers[peer->index] = shm->recent_peer = peer;
    shm->peers_end = MAX(shm->peers_end, peer->index + 1);
    rdma_thread(dev)->stats[RDMA_STAT_fabric_joins]++;
    shm->ops->peers_changed(shm->dev);
    peer->rings[0].link.ops->activate(&peer->rings[0].link);
    return true;
}

void rdma_soft_remove_peer(FabricPeer *connection)
{
    SoftPeer *peer = connection->link;
    SoftShm *shm = peer->rings->shm;
    RdmaDevice *dev = shm->dev;

    rdma_thread(dev)->stats[RDMA_STAT_fabric_leaves]++;
    if (rdma_fabric_peer_has_failed(peer->connection)) {
        rdma_stats_note(dev, RDMA_STAT_fabric_failures, 0,
                        peer->connection->stalled);
    }
    shm->peers[peer->index] = NULL;
    while (shm->peers_end && !shm->peers[shm->peers_end - 1]) {
        shm->peers_end--;
    }
    if (shm->recent_peer == peer) {
        shm->recent_peer = NULL;
    }
    shm->ops->peers_changed(shm->dev);
    __atomic_fetch_and(&shm->active_peers[peer->index / 64],
                       ~(1ULL << peer->index % 64), __ATOMIC_SEQ_CST);
    for (unsigned ring = 0; ring < FABRIC_RINGS; ring++) {
        rdma_timer_remove(&dev->timers, &peer->rings[ring].stall);
    }
    g_free(peer->descriptors);
    g_free(peer);
}

static void lock(void *shm)
{
    rdma_device_lock(((SoftShm *)shm)->dev);
}

static void unlock(void *shm)
{
    rdma_device_unlock(((SoftShm *)shm)->dev);
}

static void notified(FabricPeer *connection)
{
    rdma_soft_activate_peer(connection->link);
}

static bool drain(FabricPeer *connection)
{
    SoftPeer *peer = connection->link;
    RdmaDevice *dev = peer->rings->link.dev;

    if (dev->host_ops->may_dma(dev->host)) {
        peer->rings->shm->ops->drain(peer);
    } else if (rdma_soft_peer_is_ready(peer)) {
        rdma_soft_activate_peer(peer);
        rdma_engine_delegate(dev->engine);
        return false;
    }
    return true;
}

static const FabricFiles *ram_to_share(void *owner)
{
    SoftShm *shm = owner;

    if (!shm->ram_files.count) {
        rdma_stats_warn(shm->dev,
                        "%s needs guest RAM from "
                        "memory-backend-memfd, without hugetlb=on or an IOMMU, "
                        "so what this VM sends is copied twice",
                        shm->in_group ? "copying once" : "fabric-copies=1");
    }
    return &shm->ram_files;
}

static void peer_refused(void *shm, const char *reason)
{
    RdmaDevice *dev = ((SoftShm *)shm)->dev;

    rdma_stats_note(dev, RDMA_STAT_fabric_failures, 0, 0);
    rdma_stats_warn(dev, "a peer in the fabric= directory is ignored: %s",
                    reason);
}

static void join_failed(void *shm, const char *path, const char *reason)
{
    rdma_stats_warn(((SoftShm *)shm)->dev,
                    "cannot join the fabric in %s, so RDMA uses the netdev: %s",
                    path, reason);
}

const FabricOps rdma_soft_fabric_ops = {
    .lock = lock,
    .unlock = unlock,
    .add_peer = rdma_soft_add_peer,
    .remove_peer = rdma_soft_remove_peer,
    .notified = notified,
    .drain = drain,
    .ram_to_share = ram_to_share,
    .peer_refused = peer_refused,
    .join_failed = join_failed,
};
