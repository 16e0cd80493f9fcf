/*
 * The state of the PVRDMA PCI function.
 *
 * `lock` is the device lock that rdma_host.h asks for, and `sharing` lets the
 * data path share it. A thread takes the big QEMU lock (BQL) before the device
 * lock. The device's threads never take the BQL: the main loop does the work
 * that needs it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_STATE_H
#define PVRDMA_PCI_STATE_H

#include "hw/net/pvrdma/host/pvrdma_query.h"
#include "hw/pci/pci_bus.h"
#include "hw/pci/pci_device.h"
#include "hw/rdma/util/rdma_lock.h"
#include "pvrdma_pci_compat.h"
#include "rdma_monitor.h"
#include "system/runstate.h"

#define TYPE_PVRDMA "pvrdma"
OBJECT_DECLARE_SIMPLE_TYPE(PvrdmaPci, PVRDMA)

typedef struct PvrdmaDma PvrdmaDma;
typedef struct PvrdmaLink PvrdmaLink;
typedef struct PvrdmaNetdev PvrdmaNetdev;
typedef struct PvrdmaIoeventfds PvrdmaIoeventfds;

struct PvrdmaPci {
    PCIDevice parent_obj;

    PvrdmaProperties props;
    CharFrontend mad_chardev;
    Error *migration_blocker;
    NotifierWithReturn migration_events;
    MemoryListener last_pass;
    DeviceListener plugging;
    GRWLock waiters; /* read while a vCPU waits in the core without the lock */
    PvrdmaIoeventfds *ioeventfds; /* NULL without KVM, or with ibdev= */
    EventNotifier irqfds[PVRDMA_VECTOR_COUNT];
    int irqfd_routes[PVRDMA_VECTOR_COUNT];
    uint64_t interrupted_vcpus; /* by the last response, under TCG; by index */
    bool pins_ram;
    bool loadvm_keeps_connections;

    RdmaSharedLock sharing;
    QemuRecMutex lock; /* for the rest */
    unsigned lock_depth;
    Pvrdma *core;
    PvrdmaDma *dma;
    /*
     * In the memory map that is in use, or in the next. DMA then needs the BQL,
     * and the device lock is never shared.
     */
    bool behind_iommu;
    PvrdmaLink *link; /* NULL while there is no vmxnet3 with a netdev */
    PvrdmaNetdev *netdev; /* NULL when `link` is */
    RdmaLinkState link_state;

    MemoryRegion registers;
    MemoryRegion doorbells;
    MemoryRegion doorbell_ram;
    MemoryRegion user_doorbells;
    QEMUBH *bh;
    VMChangeStateEntry *run_state;
    Notifier machine_done;

    bool busy; /* between pvrdma_pci_enter and pvrdma_pci_leave */
    bool took_bql; /* in pvrdma_pci_enter, for an IOMMU */
    bool reset_due;
    bool unplugged;
    unsigned frames_held; /* for the guest, since the VM stopped */
    bool link_changed; /* and the core has not been told */
    bool carrier_changed;
    bool vectors_cancelled;
    uint32_t irqfd_vectors;

    /* Atomic. */
    bool frames_due; /* a thread had frames to send, but no BQL */
    uint32_t raised_vectors;
};

static inline const char *pvrdma_pci_name(PvrdmaPci *s)
{
    return DEVICE(s)->id ?: TYPE_PVRDMA;
}

/* Function 0 of its slot, or NULL. */
static inline PCIDevice *pvrdma_pci_first_function(PvrdmaPci *s)
{
    PCIDevice *pdev = PCI_DEVICE(s);

    return pci_get_bus(pdev)->devices[PCI_DEVFN(PCI_SLOT(pdev->devfn), 0)];
}

/* QEMU passes on each access unchanged, so that the core can count bad ones. */
#define PVRDMA_ANY_ACCESS \
    { \
        .min_access_size = 1, .max_access_size = 8, .unaligned = true \
    }

#endif
