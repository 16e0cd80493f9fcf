/*
 * The monitor's commands for any RDMA device. Targets that lack the device have
 * these too.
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
    /* The words are a fault's name, then KEY=VALUE. Returns 0 on failure. */
    uint32_t (*inject)(Object *device, const char *const *words, Error **errp);
    /*
     * Clears one rule, or with 0 all. Returns false if there is no such rule.
     */
    bool (*clear_faults)(Object *device, uint32_t rule);
    RdmaFaultInfoList *(*query_faults)(Object *device);
} RdmaAdapterClass;

DECLARE_CLASS_CHECKERS(RdmaAdapterClass, RDMA_ADAPTER, TYPE_RDMA_ADAPTER)

#endif
