/*
 * Sending many frames to a stream netdev with one system call.
 *
 * pvrdma_pci_link.c calls it, with the BQL and the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_BATCH_H
#define PVRDMA_PCI_BATCH_H

#include "net/net.h"

/*
 * A UNIX socket takes this much whole or not at all. That matters: stopping the
 * VM empties the netdev's queue, even of a frame that is partly written.
 */
#define PVRDMA_BATCH_BYTES (34 * 1024)

typedef struct PvrdmaBatch {
    size_t used;
    uint8_t data[PVRDMA_BATCH_BYTES]; /* as on the socket: length, frame,
                                         length... */
} PvrdmaBatch;

/* Whether frames can go around the net layer, with no one the wiser. */
bool pvrdma_pci_batch_possible(NetClientState *nic);
/* Whether the netdev is a stream that has written part of a frame. */
bool pvrdma_pci_batch_is_mid_frame(NetClientState *nic);
bool pvrdma_pci_batch_has_room(const PvrdmaBatch *batch, size_t len);
void pvrdma_pci_batch_add(PvrdmaBatch *batch, const uint8_t *frame, size_t len);
/* Returns how many frames the netdev queued; `sent` is called for each. */
unsigned pvrdma_pci_batch_flush(PvrdmaBatch *batch, NetClientState *nic,
                                NetPacketSent *sent);

#endif
