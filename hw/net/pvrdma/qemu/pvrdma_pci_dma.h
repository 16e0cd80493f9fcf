/*
 * From DMA addresses to guest RAM.
 *
 * The core calls it with the device lock. QEMU's listeners and notifiers come
 * with the BQL, and take the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_DMA_H
#define PVRDMA_PCI_DMA_H

#include "pvrdma_pci_state.h"

PvrdmaDma *pvrdma_pci_dma_new(AddressSpace *as, PvrdmaPci *owner);
void pvrdma_pci_dma_free(PvrdmaDma *dma);
/* Gives a new core its ranges of RAM. The listeners send later changes. */
void pvrdma_pci_dma_publish(PvrdmaDma *dma);

/* As RdmaHostOps.dma_map, adapter_wrote and ram_generation. */
void *pvrdma_pci_dma_map(void *host, uint64_t addr, size_t *len, bool write);
void pvrdma_pci_dma_adapter_wrote(void *host, RdmaDmaSpan span);
uint64_t pvrdma_pci_dma_generation(void *host);

#endif
