/*
 * All that differs between the QEMU releases that we support. The other files
 * are written for the newest.
 *
 * The files of this folder use it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_COMPAT_H
#define PVRDMA_PCI_COMPAT_H

#include "chardev/char-fe.h"
#include "migration/vmstate.h"
#include "net/net.h"
#include "qapi/error.h"
#include "system/kvm.h"

#if QEMU_VERSION_MAJOR == 11 && QEMU_VERSION_MINOR == 1

#include "hw/core/qdev-properties-system.h"
#include "hw/core/qdev-properties.h"
#include "system/accel-irq.h"
#include "system/address-spaces.h"
#include "system/memory.h"
#include "system/ramblock.h"
#include "system/ramlist.h"

#define PVRDMA_QOM_CONST const

#define pvrdma_pci_set_offloads(netdev, checksums, tcp, udp) \
    qemu_set_offload(netdev, &(NetOffloads){ .csum = (checksums), \
                                             .tso4 = (tcp), \
                                             .tso6 = (tcp), \
                                             .uso4 = (udp), \
                                             .uso6 = (udp) })

#define PVRDMA_VMSTATE_INFO(variable, text, loader, saver) \
    static const VMStateInfo variable = { .name = (text), \
                                          .load = (loader), \
                                          .save = (saver) }

#elif QEMU_VERSION_MAJOR == 10 && QEMU_VERSION_MINOR == 0

#include "exec/address-spaces.h"
#include "exec/memory.h"
#include "exec/ramblock.h"
#include "hw/qdev-properties-system.h"
#include "hw/qdev-properties.h"

#define PVRDMA_QOM_CONST
#define pvrdma_pci_set_offloads(netdev, checksums, tcp, udp) \
    qemu_set_offload(netdev, checksums, tcp, tcp, false, false, udp, udp)
#define qemu_ram_get_fd_offset(block) ((block)->fd_offset)
#define MIG_EVENT_SETUP MIG_EVENT_PRECOPY_SETUP
typedef CharBackend CharFrontend;
typedef KVMRouteChange AccelRouteChange;
#define accel_irqchip_begin_route_changes() \
    kvm_irqchip_begin_route_changes(kvm_state)
#define accel_irqchip_commit_route_changes kvm_irqchip_commit_route_changes

static inline int pvrdma_pci_report(Error *error)
{
    error_report_err(error);
    return -EINVAL;
}

#define PVRDMA_VMSTATE_INFO(variable, text, loader, saver) \
    static int variable##_get(QEMUFile *file, void *opaque, size_t size, \
                              const VMStateField *field) \
    { \
        Error *error = NULL; \
\
        return loader(file, opaque, size, field, &error) ? \
                   0 : \
                   pvrdma_pci_report(error); \
    } \
    static int variable##_put(QEMUFile *file, void *opaque, size_t size, \
                              const VMStateField *field, \
                              JSONWriter *description) \
    { \
        Error *error = NULL; \
\
        return saver(file, opaque, size, field, description, &error) ? \
                   0 : \
                   pvrdma_pci_report(error); \
    } \
    static const VMStateInfo variable = { .name = (text), \
                                          .get = variable##_get, \
                                          .put = variable##_put }

/* Every access has the BQL here, but a doorbell's handler lets go of it. */
static inline void memory_region_enable_lockless_io(MemoryRegion *mr)
{
    mr->disable_reentrancy_guard = true;
}

#else
#error "pvrdma supports only QEMU 11.1 and 10.0"
#endif

#endif
