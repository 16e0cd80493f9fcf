/*
 * The translation cache: from DMA addresses to guest RAM, and nothing else.
 *
 * The core calls it with the device lock. QEMU's listeners and notifiers come
 * with the BQL, and take that lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_DMA_H
#define PVRDMA_PCI_DMA_H

#include "pvrdma_pci_compat.h"

typedef struct PvrdmaDma PvrdmaDma;

/* The lock is held for every lookup. */
PvrdmaDma *pvrdma_pci_dma_new(AddressSpace *as, QemuRecMutex *lock);
void pvrdma_pci_dma_free(PvrdmaDma *dma);

/* As RdmaHostOps.may_dma, dma_map and dma_dirty. */
bool pvrdma_pci_dma_is_allowed(const PvrdmaDma *dma);
void *pvrdma_pci_dma_map(PvrdmaDma *dma, uint64_t addr, size_t *len,
                         bool write);
void pvrdma_pci_dma_dirty(PvrdmaDma *dma, size_t len);

uint64_t pvrdma_pci_dma_generation(const PvrdmaDma *dma);

#endif
