/*
 * The PVRDMA PCI function.
 *
 * Its `lock` is the device lock that rdma_host.h asks for, and `sharing` lets
 * the data path share it. The big QEMU lock (BQL) is taken before it. The
 * device's threads never take the BQL: the main loop does what needs it.
 *
 * The files of this folder use it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_H
#define PVRDMA_PCI_H

#include "hw/net/pvrdma/host/pvrdma_query.h"
#include "hw/pci/pci_bus.h"
#include "hw/pci/pci_device.h"
#include "hw/rdma/util/rdma_lock.h"
#include "pvrdma_pci_compat.h"
#include "pvrdma_pci_dma.h"
#include "rdma_monitor.h"
#include "system/runstate.h"

#define TYPE_PVRDMA "pvrdma"
OBJECT_DECLARE_SIMPLE_TYPE(PvrdmaPci, PVRDMA)

typedef struct PvrdmaLink PvrdmaLink;
typedef struct PvrdmaLoan PvrdmaLoan;
typedef struct PvrdmaMuting PvrdmaMuting;

struct PvrdmaPci {
    PCIDevice parent_obj;

    PvrdmaProperties props;
    CharFrontend mad_chardev;
    Error *migration_blocker;
    NotifierWithReturn migration_events;
    DeviceListener plugging;
    GRWLock waiters; /* read while a vCPU waits in the core without the lock */
    PvrdmaMuting *muting; /* NULL unless doorbells can be muted */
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
    PvrdmaLink *link; /* NULL while there is no vmxnet3 with a netdev */
    PvrdmaLoan *loan; /* the same */
    RdmaLinkState link_state;

    MemoryRegion registers;
    MemoryRegion doorbells;
    MemoryRegion doorbell_ram;
    MemoryRegion user_doorbells;
    QEMUBH *bh;
    VMChangeStateEntry *run_state;
    Notifier machine_done;

    bool busy; /* between pvrdma_pci_enter and pvrdma_pci_leave */
    bool took_bql; /* for that call, as the device is behind an IOMMU */
    bool reset_due;
    bool unplugged;
    unsigned frames_held; /* for the guest, since it stopped */
    bool link_changed; /* since the core last heard */
    bool carrier_changed;
    bool vectors_cancelled;
    uint32_t irqfd_vectors;

    /* Atomic. */
    bool frames_due; /* a thread without the BQL could not send them */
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

/* The core sees every access to a BAR as it was made, and counts wrong ones. */
#define PVRDMA_ANY_ACCESS \
    { \
        .min_access_size = 1, .max_access_size = 8, .unaligned = true \
    }

/* pvrdma_pci_guest.c */
void pvrdma_pci_add_registers(PvrdmaPci *s);
/* As pvrdma_pci_enter, for an access to a BAR. */
bool pvrdma_pci_enter_bar(PvrdmaPci *s, hwaddr offset);
/* Another device's DMA can reach our BARs too, and it needs the BQL. */
bool pvrdma_pci_may_release_bql(MemTxAttrs attrs);
void pvrdma_pci_write_config(PCIDevice *pdev, uint32_t address, uint32_t value,
                             int len);
/* Before the guest goes on, any adapter has left its memory alone. */
void pvrdma_pci_reset_device(PvrdmaPci *s);
/* As pvrdma_pci_leave. The guest goes on only when unfinished jobs have run. */
void pvrdma_pci_leave_and_wait(PvrdmaPci *s, bool unfinished);
/* Suspends or resumes the device, as its command register says. */
void pvrdma_pci_follow_bus_master(PvrdmaPci *s);

/* pvrdma_pci_doorbells.c */
bool pvrdma_pci_add_doorbells(PvrdmaPci *s, Error **errp);
/* A vCPU's write, without the BQL. */
void pvrdma_pci_ring(PvrdmaPci *s, hwaddr offset, uint32_t value,
                     unsigned size);

/* pvrdma_pci_ioeventfd.c */
PvrdmaMuting *pvrdma_pci_muting_new(PvrdmaPci *s);
void pvrdma_pci_muting_free(PvrdmaMuting *muting);
/* After each doorbell, with the device lock, which may be shared. */
void pvrdma_pci_muting_note(PvrdmaMuting *muting, hwaddr offset, uint32_t value,
                            RdmaDoorbellResult rung);
void pvrdma_pci_unmute_all(PvrdmaMuting *muting);

/* pvrdma_pci_vectors.c */
/* Under KVM, and only while the VM runs. */
void pvrdma_pci_use_irqfds(PvrdmaPci *s, bool use);
/* From any thread, with the lock. Returns true if some vectors need the BQL. */
bool pvrdma_pci_signal_irqfds(PvrdmaPci *s);
void pvrdma_pci_send_vectors(PvrdmaPci *s);
/*
 * Holds the vCPU that has written a command until the guest has its response;
 * see pvrdma_await_response. It lets go of the BQL meanwhile.
 */
void pvrdma_pci_deliver_response(PvrdmaPci *s);

/* pvrdma_pci_netdev.c */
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

/* pvrdma_pci_query.c */
ObjectPropertyAccessor pvrdma_pci_get_stats;
RdmaInfo *pvrdma_pci_query(Object *object, bool with_qps);
void pvrdma_pci_print(Object *object, GString *text);
uint32_t pvrdma_pci_inject(Object *object, const char *const *words,
                           Error **errp);
bool pvrdma_pci_clear_faults(Object *object, uint32_t rule);
RdmaFaultInfoList *pvrdma_pci_query_faults(Object *object);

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

/* With the lock. Sends the interrupts that can do without the BQL. */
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

/* pvrdma_pci_verbs.c */
bool pvrdma_pci_verbs_check_machine(PvrdmaPci *s, Error **errp);
bool pvrdma_pci_verbs_check(PvrdmaPci *s, Error **errp);
bool pvrdma_pci_verbs_start(PvrdmaPci *s, Error **errp);
void pvrdma_pci_verbs_stop(PvrdmaPci *s);
void pvrdma_pci_verbs_announce(void *host, const char *interface,
                               const RdmaGid *gid, bool bound);

/* pvrdma_pci_link.c */
bool pvrdma_pci_link_attach(PvrdmaPci *s, Error **errp);
void pvrdma_pci_link_detach(PvrdmaPci *s);
void pvrdma_pci_link_state(void *host, RdmaLinkState *state);
/* In a call into the core: tells it of any change to the link. */
void pvrdma_pci_link_report(PvrdmaPci *s);
/* Reads the vmxnet3's state again. */
void pvrdma_pci_link_refresh(PvrdmaPci *s);
bool pvrdma_pci_link_send(void *host, const uint8_t *frame, size_t len);
bool pvrdma_pci_link_send_paused(void *host, const uint8_t *frame, size_t len);

#endif
