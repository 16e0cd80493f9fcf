/*
 * query-rdma and "info rdma", for any RDMA device. Targets that lack the device
 * have these too.
 *
 * The monitor calls it with the BQL.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_MONITOR_H
#define RDMA_MONITOR_H

#include "qapi/qapi-types-rdma.h"
#include "qom/object.h"

#define TYPE_RDMA_ADAPTER "rdma-adapter"

typedef struct RdmaAdapterClass {
    InterfaceClass parent_class;

    RdmaInfo *(*query)(Object *device, bool with_qps);
    /* Appends what "info rdma" says after the device's name. */
    void (*print)(Object *device, GString *text);
} RdmaAdapterClass;

DECLARE_CLASS_CHECKERS(RdmaAdapterClass, RDMA_ADAPTER, TYPE_RDMA_ADAPTER)

#endif
