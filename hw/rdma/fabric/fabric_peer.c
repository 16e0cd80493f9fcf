/*
 * One connected VM: its two rings, and waking it.
 *
 * The fabric's thread and the soft backend both use it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fabric_peer.h"

static bool test_and_clear(uint32_t *flag)
{
    return __atomic_load_n(flag, __ATOMIC_RELAXED) &&
           __atomic_exchange_n(flag, 0, __ATOMIC_RELAXED);
}

bool rdma_fabric_peer_notify(FabricPeer *peer)
{
    /* Pairs with the fence in the peer's enable_notify. */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (!test_and_clear(&peer->writer.memory->reader_asleep) &&
        !test_and_clear(&peer->reader.memory->writer_asleep)) {
        return false;
    }
    send(peer->notify_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    return true;
}
