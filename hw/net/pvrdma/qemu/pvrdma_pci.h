/*
 * The PVRDMA PCI function.
 *
 * Its `lock` is the device lock that rdma_host.h asks for. The big QEMU lock
 * (BQL) is taken before it. A backend's threads never take the BQL: the main
 * loop sends their interrupts.
 *
 * The files of this folder use it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_H
#define PVRDMA_PCI_H

#include "hw/net/pvrdma/pvrdma.h"
#include "hw/pci/pci_bus.h"
#include "hw/pci/pci_device.h"
#include "hw/rdma/verbs/verbs_backend.h"
#include "pvrdma_pci_compat.h"
#include "pvrdma_pci_dma.h"
#include "pvrdma_pci_throttle.h"
#include "pvrdma_pci_busy_poll.h"
#include "rdma_monitor.h"
#include "system/runstate.h"

#define TYPE_PVRDMA "pvrdma"
OBJECT_DECLARE_SIMPLE_TYPE(PvrdmaPci, PVRDMA)

typedef struct PvrdmaLink PvrdmaLink;

struct PvrdmaPci {
    PCIDevice parent_obj;

    PvrdmaConfig config;
    char *fabric;
    RdmaVerbsConfig verbs;
    CharFrontend mad_chardev;
    Error *migration_blocker;
    NotifierWithReturn migration_events;
    DeviceListener plugging;
    GRWLock waiters; /* read while a vCPU waits for the core's jobs */
    PvrdmaBusyPoll busy_poll;
    bool busy_polling; /* in a vCPU, which runs the device afterwards */
    bool pins_ram;
    bool loadvm_keeps_connections;

    QemuRecMutex lock; /* for the rest */
    Pvrdma *core;
    PvrdmaDma *dma;
    PvrdmaLink *link; /* NULL while there is no vmxnet3 with a netdev */

    PvrdmaPollThrottle throttle;
    MemoryRegion registers;
    MemoryRegion doorbells;
    QEMUBH *bh;
    QEMUTimer *timer;
    VMChangeStateEntry *run_state;
    Notifier machine_done;

    bool busy; /* between pvrdma_pci_enter and pvrdma_pci_leave */
    bool took_bql; /* for that call, as the device is behind an IOMMU */
    bool reset_due;
    bool unplugged;
    unsigned frames_held; /* for the guest, since it stopped */
    bool frames_due; /* a thread without the BQL could not send them */
    uint32_t raised_vectors;
    bool vectors_cancelled;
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

/* pvrdma_pci_guest.c */
void pvrdma_pci_add_bars(PvrdmaPci *s);
void pvrdma_pci_write_config(PCIDevice *pdev, uint32_t address, uint32_t value,
                             int len);
/* Before the guest goes on, any adapter has left its memory alone. */
void pvrdma_pci_reset_device(PvrdmaPci *s);
/* As pvrdma_pci_leave. The guest goes on only when unfinished jobs have run. */
void pvrdma_pci_leave_and_wait(PvrdmaPci *s, bool unfinished);
/* Suspends or resumes the device, as its command register says. */
void pvrdma_pci_follow_bus_master(PvrdmaPci *s);

/* pvrdma_pci_query.c */
ObjectPropertyAccessor pvrdma_pci_get_stats;
RdmaInfo *pvrdma_pci_query(Object *object, bool with_qps);

/* pvrdma_pci_migration.c */
extern const VMStateDescription pvrdma_pci_vmstate;
bool pvrdma_pci_migration_start(PvrdmaPci *s, Error **errp);
void pvrdma_pci_migration_stop(PvrdmaPci *s);

/* pvrdma_pci_host.c */
extern const RdmaHostOps pvrdma_pci_host_ops;
/*
 * Brackets a call into the core from a thread of QEMU's. Entering fails if this
 * thread is in one: a frame or an interrupt message can lead straight back.
 */
bool pvrdma_pci_enter(PvrdmaPci *s);
void pvrdma_pci_leave(PvrdmaPci *s);
void pvrdma_pci_run(void *opaque);
/* The lock alone, from a thread of QEMU's. */
void pvrdma_pci_lock(PvrdmaPci *s);
void pvrdma_pci_unlock(void *host);

/* pvrdma_pci_verbs.c */
bool pvrdma_pci_verbs_check_machine(PvrdmaPci *s, Error **errp);
RdmaBackend *pvrdma_pci_verbs_new(PvrdmaPci *s, Error **errp);
bool pvrdma_pci_verbs_start(PvrdmaPci *s, Error **errp);
void pvrdma_pci_verbs_stop(PvrdmaPci *s);
void pvrdma_pci_verbs_announce(void *host, const char *interface,
                               const RdmaGid *gid, bool bound);

/* pvrdma_pci_link.c */
bool pvrdma_pci_link_attach(PvrdmaPci *s, Error **errp);
void pvrdma_pci_link_detach(PvrdmaPci *s);
void pvrdma_pci_link_state(void *host, RdmaLinkState *state);
/* For a vCPU that found a CQ empty. False if it should wait instead. */
bool pvrdma_pci_link_busy_poll(PvrdmaPci *s, PvrdmaVcpuWait wait);
void pvrdma_pci_link_flush(PvrdmaPci *s);
bool pvrdma_pci_link_send(void *host, const uint8_t *frame, size_t len);
bool pvrdma_pci_link_send_paused(void *host, const uint8_t *frame, size_t len);

#endif
