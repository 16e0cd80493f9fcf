/*
 * Sending many frames to a stream netdev with one system call.
 *
 * The net layer makes one call for each frame, which costs more than all the
 * rest of the transport. It has no way to pass several, so this writes the same
 * bytes to the netdev's channel itself. Whatever the socket does not take goes
 * the ordinary way, and is queued there.
 *
 * pvrdma_pci_link.c calls it, with the BQL and the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "net/eth.h"
#include "net/filter.h"
#include "system/runstate.h"
#include "pvrdma_pci_batch.h"
#include "pvrdma_pci_compat.h"

#define PREFIX_BYTES sizeof(uint32_t)

static NetStreamData *stream_of(NetClientState *nic)
{
    return pvrdma_pci_stream(nic->peer);
}

bool pvrdma_pci_batch_possible(NetClientState *nic)
{
    NetClientState *netdev = nic->peer;

    /* Nothing waits in its queue, and our own filter is the only one. */
    return stream_of(nic) && runstate_is_running() && !nic->link_down &&
           !netdev->link_down && !netdev->receive_disabled &&
           stream_of(nic)->ioc && !stream_of(nic)->send_index &&
           QTAILQ_FIRST(&netdev->filters) == QTAILQ_LAST(&netdev->filters);
}

bool pvrdma_pci_batch_is_mid_frame(NetClientState *nic)
{
    return stream_of(nic) && stream_of(nic)->send_index;
}

bool pvrdma_pci_batch_has_room(const PvrdmaBatch *batch, size_t len)
{
    return PREFIX_BYTES + MAX(len, ETH_ZLEN) <=
           sizeof(batch->data) - batch->used;
}

void pvrdma_pci_batch_add(PvrdmaBatch *batch, const uint8_t *frame, size_t len)
{
    size_t padded = MAX(len, ETH_ZLEN);
    uint8_t *record = batch->data + batch->used;

    assert(pvrdma_pci_batch_has_room(batch, len));
    stl_be_p(record, padded);
    memcpy(record + PREFIX_BYTES, frame, len);
    memset(record + PREFIX_BYTES + len, 0, padded - len);
    batch->used += PREFIX_BYTES + padded;
}

unsigned pvrdma_pci_batch_flush(PvrdmaBatch *batch, NetClientState *nic,
                                NetPacketSent *sent)
{
    ssize_t written = 0;
    unsigned queued = 0;

    /* The ordinary way deals with a full socket, and with errors. */
    if (batch->used && pvrdma_pci_batch_possible(nic)) {
        written = qio_channel_write(stream_of(nic)->ioc, (char *)batch->data,
                                    batch->used, NULL);
        written = MAX(written, 0);
    }
    for (size_t at = 0, len; at < batch->used; at += PREFIX_BYTES + len) {
        len = ldl_be_p(batch->data + at);
        if (at + PREFIX_BYTES + len <= (size_t)written) {
            continue;
        }
        /* The netdev knows how to finish a frame that is partly written. */
        if (at < (size_t)written) {
            stream_of(nic)->send_index = written - at;
        }
        queued += !qemu_send_packet_async(nic, batch->data + at + PREFIX_BYTES,
                                          len, sent);
    }
    batch->used = 0;
    return queued;
}
