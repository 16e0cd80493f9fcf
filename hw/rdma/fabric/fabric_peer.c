/*
 * One connected VM: its rings, its RAM if it shares that, and waking it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fabric_peer.h"

bool rdma_fabric_peer_has_failed(const FabricPeer *peer)
{
    bool failed = RDMA_LOAD(peer->stalled);

    for (unsigned ring = 0; ring < FABRIC_RINGS; ring++) {
        failed |= RDMA_LOAD(peer->readers[ring].broken) ||
                  RDMA_LOAD(peer->writers[ring].broken);
    }
    return failed;
}

/* The first ring's flags stand for both rings. */
void rdma_fabric_peer_listen(FabricPeer *peer, bool for_bursts, bool for_room)
{
    RDMA_SET(peer->readers[0].memory->reader_asleep, for_bursts);
    RDMA_SET(peer->writers[0].memory->writer_asleep, for_room);
    /* Pairs with the fence in the peer's rdma_fabric_peer_notify. */
    rdma_fence();
}

bool rdma_fabric_peer_notify(FabricPeer *peer)
{
    rdma_fence();
    if (!RDMA_TAKE(peer->writers[0].memory->reader_asleep) &&
        !RDMA_TAKE(peer->readers[0].memory->writer_asleep)) {
        return false;
    }
    send(peer->notify_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    return true;
}

bool rdma_fabric_peer_find_pieces(const FabricPeer *peer, const uint8_t *list,
                                  uint32_t length,
                                  struct iovec pieces[FABRIC_MAX_PIECES])
{
    for (size_t i = 0; i < FABRIC_MAX_PIECES && length; i++) {
        const struct iovec *file;
        FabricPiece piece;

        rdma_copy_out(&piece, list + i * sizeof(piece), sizeof(piece));
        if (piece.file >= peer->ram_files || !piece.length ||
            piece.length > length) {
            return false;
        }
        file = &peer->ram[piece.file];
        if (piece.offset > file->iov_len ||
            piece.length > file->iov_len - piece.offset) {
            return false;
        }
        pieces[i] = (struct iovec){ (uint8_t *)file->iov_base + piece.offset,
                                    piece.length };
        length -= piece.length;
    }
    return !length;
}
