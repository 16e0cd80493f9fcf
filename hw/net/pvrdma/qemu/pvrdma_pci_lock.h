/*
 * The device lock, and entering and leaving the device.
 *
 * QEMU's threads call it with or without the BQL. The device's threads only
 * lock and unlock, and leave what needs the BQL to the main loop.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_LOCK_H
#define PVRDMA_PCI_LOCK_H

#include "pvrdma_pci_state.h"

/*
 * A thread of QEMU's calls the core between these two. Entering fails if the
 * thread is inside already: a frame or an interrupt message can lead straight
 * back to the device.
 */
bool pvrdma_pci_enter(PvrdmaPci *s);
void pvrdma_pci_leave(PvrdmaPci *s);
void pvrdma_pci_run(void *opaque);
/* Only the lock, for a thread of QEMU's. The lock is recursive. */
void pvrdma_pci_lock(PvrdmaPci *s);
void pvrdma_pci_unlock(void *host);
bool pvrdma_pci_may_dma(void *host);
/* After entering: tells the core of any change to the link. */
void pvrdma_pci_link_report(PvrdmaPci *s);
/* From any thread, with the lock. Returns true if some vectors need the BQL. */
bool pvrdma_pci_signal_irqfds(PvrdmaPci *s);

/* With the lock. Signals the irqfds, and returns true if work needs the BQL. */
static inline bool pvrdma_pci_needs_bql(PvrdmaPci *s)
{
    return (qatomic_read(&s->raised_vectors) && pvrdma_pci_signal_irqfds(s)) ||
           s->vectors_cancelled || qatomic_read(&s->frames_due);
}

/* After rdma_share. Returns true if the device must now run with the BQL. */
static inline bool pvrdma_pci_unshare(PvrdmaPci *s)
{
    bool unfinished = pvrdma_pci_needs_bql(s);

    rdma_unshare(&s->sharing);
    return unfinished;
}

#endif
