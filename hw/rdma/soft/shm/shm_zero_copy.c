/*
 * Zero copy: a descriptor tells a same-host peer where a burst's bytes lie in
 * the guest's RAM, and is revoked before the guest may reuse them.
 *
 * The peer's ACK normally comes after its copy. A request can end earlier: its
 * QP stops or changes links, its region is destroyed, or an ACK comes another
 * way. The peer checks for a revocation between each load and its store (see
 * rdma_dma.c), and treats a revoked burst as lost.
 *
 * shm_ring.c writes descriptors with the bulk ring's lock for writing. Revoking
 * needs the device lock, which may be shared except for a region's key.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "shm_zero_copy.h"

#include "hw/rdma/core/rdma_mr.h"

static FabricWriter *writer_of(const SoftPeer *peer)
{
    return &peer->connection->writers[FABRIC_BULK];
}

/* Not for a fast registration or a window, which can end without a command. */
RDMA_APART void rdma_soft_begin_zero_copy(SoftPeer *peer, SoftOutput *out)
{
    const RdmaMr *mr = peer->descriptors && out->key &&
                               RDMA_LOAD(writer_of(peer)->memory->ram_files) ?
                           rdma_mr_find(out->sender->qp->pd, out->key) :
                           NULL;

    if (mr && !rdma_mr_can_change(mr)) {
        out->sink = (RdmaSink){ .piece = out->pieces,
                                .pieces_end = out->pieces + SOFT_MAX_PIECES };
    }
}

static bool locate(const SoftShm *shm, const struct iovec *bytes,
                   uint32_t mapped_files, FabricPiece *piece)
{
    const RdmaRam *ram = &shm->dev->ram;

    for (size_t i = 0; i < ram->count; i++) {
        const RdmaRamRange *range = &ram->ranges[i];
        uint64_t offset = (uintptr_t)bytes->iov_base - (uintptr_t)range->ram;

        if (offset >= range->bytes || bytes->iov_len > range->bytes - offset) {
            continue;
        }
        for (uint32_t file = 0; file < MIN(shm->ram_files.count, mapped_files);
             file++) {
            if (shm->ram_files.fds[file] == range->fd) {
                *piece = (FabricPiece){ range->fd_offset + offset,
                                        bytes->iov_len, file };
                return true;
            }
        }
    }
    return false;
}

static bool write_list(SoftPeer *peer, SoftOutput *out, size_t count)
{
    uint32_t mapped_files = RDMA_LOAD(writer_of(peer)->memory->ram_files);
    bool listed = count <= FABRIC_MAX_PIECES;

    for (size_t i = 0; i < count && listed; i++) {
        listed = locate(peer->rings->shm, &out->pieces[i], mapped_files,
                        (FabricPiece *)out->place + i);
    }
    return listed;
}

bool rdma_soft_finish_zero_copy(SoftPeer *peer, SoftOutput *out)
{
    size_t count = out->sink.at ? 0 : out->sink.piece - out->pieces;
    bool zero_copy = count && write_list(peer, out, count);
    uint8_t *to = out->place;

    for (size_t i = 0; i < count && !zero_copy; i++) {
        to = mempcpy(to, out->pieces[i].iov_base, out->pieces[i].iov_len);
    }
    if (peer->descriptors) {
        SoftDescriptor *descriptor =
            &peer->descriptors[writer_of(peer)->produced % FABRIC_SLOTS];

        RDMA_STORE(descriptor->qpn, zero_copy ? out->pkt.source_qpn : 0);
        RDMA_STORE(descriptor->key, zero_copy ? out->key : 0);
        RDMA_STORE(descriptor->request, zero_copy ? out->request : NULL);
    }
    if (zero_copy && out->request) {
        out->request->sequence.zero_copy = true;
        out->request->sequence.zero_copy_until = writer_of(peer)->produced + 1;
    }
    rdma_thread(out->link->dev)->stats[RDMA_STAT_fabric_lent_bytes] +=
        zero_copy ? out->pkt.length : 0;
    return zero_copy;
}

static bool matches(const SoftDescriptor *descriptor, SoftDescriptor wanted)
{
    return wanted.request ? RDMA_LOAD(descriptor->request) == wanted.request :
           wanted.qpn     ? RDMA_LOAD(descriptor->qpn) == wanted.qpn :
                            RDMA_LOAD(descriptor->key) == wanted.key;
}

/* Takes no lock: revoking another QP's burst by mistake only loses packets. */
static void revoke_matching(const SoftPeer *peer, SoftDescriptor wanted)
{
    FabricWriter *writer = writer_of(peer);
    uint32_t first = RDMA_LOAD(writer->consumed);
    uint32_t count = RDMA_LOAD(writer->produced) - first;

    for (uint32_t i = 0; i < MIN(count, FABRIC_SLOTS); i++) {
        if (matches(&peer->descriptors[(first + i) % FABRIC_SLOTS], wanted)) {
            RDMA_STORE(
                rdma_fabric_slot(writer->memory, first + i)->header.revoked, 1);
        }
    }
    /* Pairs with the fence in the peer's rdma_reader_is_revoked. */
    rdma_fence();
}

void rdma_soft_revoke_in_ring(SoftLink *bulk, const RdmaSendWr *request,
                              uint32_t qpn)
{
    const SoftPeer *peer = ((SoftRing *)bulk)->peer;

    if (peer->descriptors) {
        revoke_matching(peer,
                        (SoftDescriptor){ .qpn = qpn, .request = request });
    }
}

void rdma_soft_revoke_key(const SoftShm *shm, uint32_t key)
{
    for (uint32_t i = 0; i < shm->peers_end && shm->copies_once; i++) {
        if (shm->peers[i] && shm->peers[i]->descriptors) {
            revoke_matching(shm->peers[i], (SoftDescriptor){ .key = key });
        }
    }
}
