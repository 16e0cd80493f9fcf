/*
 * Attaching the netdev's descriptor to the engine.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_NETDEV_H
#define PVRDMA_PCI_NETDEV_H

#include "pvrdma_pci_state.h"

PvrdmaLoan *pvrdma_pci_loan_new(PvrdmaPci *s, NetClientState *netdev);
void pvrdma_pci_loan_free(PvrdmaLoan *loan);
bool pvrdma_pci_is_lent(const PvrdmaLoan *loan);
/* The netdev has carried RDMA, so its descriptor is worth lending. */
void pvrdma_pci_lend_soon(PvrdmaLoan *loan);
void pvrdma_pci_loan_follow_offloads(PvrdmaLoan *loan, bool checksums,
                                     bool tcp_segments);
/* With the lock. Returns false if the NIC's frame is to go the ordinary way. */
bool pvrdma_pci_loan_send(PvrdmaLoan *loan, const struct iovec *iov, int count);
bool pvrdma_pci_pass_frame(void *host, const uint8_t *frame, size_t len);

#endif
