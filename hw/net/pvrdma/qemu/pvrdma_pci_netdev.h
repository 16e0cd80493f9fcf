/*
 * Attaching the netdev's descriptor to the engine.
 *
 * The main loop calls it with the BQL, and the device lock guards `attached`
 * too. The engine and vCPUs pass frames with the device lock, which may be
 * shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_NETDEV_H
#define PVRDMA_PCI_NETDEV_H

#include "pvrdma_pci_state.h"

PvrdmaNetdev *pvrdma_pci_netdev_new(PvrdmaPci *s, NetClientState *nc);
void pvrdma_pci_netdev_free(PvrdmaNetdev *netdev);
bool pvrdma_pci_netdev_is_attached(const PvrdmaNetdev *netdev);
/* The netdev has carried RDMA, so its descriptor is worth attaching. */
void pvrdma_pci_netdev_attach_soon(PvrdmaNetdev *netdev);
void pvrdma_pci_netdev_follow_offloads(PvrdmaNetdev *netdev, bool checksums,
                                       bool tcp_segments);
/* As RdmaPortOps.pass_to_nic. */
bool pvrdma_pci_pass_frame(void *host, const uint8_t *frame, size_t len);

#endif
