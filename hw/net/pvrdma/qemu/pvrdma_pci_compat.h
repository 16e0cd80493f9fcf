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
#include "io/channel.h"
#include "io/net-listener.h"
#include "migration/vmstate.h"
#include "net/net.h"
#include "qapi/error.h"

#if QEMU_VERSION_MAJOR == 11 && QEMU_VERSION_MINOR == 1

#include "hw/core/qdev-properties-system.h"
#include "hw/core/qdev-properties.h"
#include "net/stream_data.h"
#include "system/address-spaces.h"
#include "system/memory.h"
#include "system/memory_cached.h"
#include "system/ramblock.h"
#include "system/ramlist.h"

#define PVRDMA_QOM_CONST const

#define PVRDMA_VMSTATE_INFO(variable, text, loader, saver) \
    static const VMStateInfo variable = { .name = (text), \
                                          .load = (loader), \
                                          .save = (saver) }

/* NULL for another kind of netdev. */
static inline NetStreamData *pvrdma_pci_stream(NetClientState *netdev)
{
    return netdev->info->type == NET_CLIENT_DRIVER_STREAM ?
               DO_UPCAST(NetStreamData, nc, netdev) :
               NULL;
}

static inline QIOChannelFunc
pvrdma_pci_stream_reader(const NetStreamData *stream)
{
    return stream->send;
}

#elif QEMU_VERSION_MAJOR == 10 && QEMU_VERSION_MINOR == 0

#include "exec/address-spaces.h"
#include "exec/memory.h"
#include "exec/ramblock.h"
#include "hw/qdev-properties-system.h"
#include "hw/qdev-properties.h"

#define PVRDMA_QOM_CONST
#define MIG_EVENT_SETUP MIG_EVENT_PRECOPY_SETUP
typedef CharBackend CharFrontend;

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

/* Every access has the BQL here, but a throttled vCPU lets go of it. */
static inline void memory_region_enable_lockless_io(MemoryRegion *mr)
{
    mr->disable_reentrancy_guard = true;
}

/* The layout that net/stream.c keeps to itself. */
typedef struct NetStreamData {
    NetClientState nc;
    void *listening[2];
    QIOChannel *ioc;
    guint ioc_read_tag;
    guint ioc_write_tag;
    SocketReadState rs;
    unsigned send_index;
    uint32_t reconnecting[2];
    void *address;
} NetStreamData;

/* If that layout has changed, the net layer's ordinary way still works. */
static inline NetStreamData *pvrdma_pci_stream(NetClientState *netdev)
{
    return netdev->info->type == NET_CLIENT_DRIVER_STREAM &&
                   netdev->info->size == sizeof(NetStreamData) ?
               DO_UPCAST(NetStreamData, nc, netdev) :
               NULL;
}

/* It is out of reach, so only the main loop reads the socket. */
static inline QIOChannelFunc
pvrdma_pci_stream_reader(const NetStreamData *stream G_GNUC_UNUSED)
{
    return NULL;
}

#else
#error "pvrdma supports only QEMU 11.1 and 10.0"
#endif

#endif
