/*
 * The device's properties, and the backend that they ask for.
 *
 * A host calls it before it makes the device. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PROPERTIES_H
#define PVRDMA_PROPERTIES_H

#include "hw/net/pvrdma/pvrdma.h"
#include "hw/rdma/verbs/verbs_backend.h"

#define PVRDMA_DEFAULT_POLL_WAIT_US 100

typedef struct PvrdmaProperties {
    PvrdmaConfig config;
    char *fabric;
    uint8_t fabric_copies;
    char *doorbells;
    char *migration;
    RdmaVerbsConfig verbs;
} PvrdmaProperties;

/* Returns NULL, or a message that the caller frees. */
char *pvrdma_check_properties(const PvrdmaProperties *properties);

static inline bool pvrdma_polls_doorbells(const PvrdmaProperties *properties)
{
    return !g_strcmp0(properties->doorbells, "polled");
}

static inline bool pvrdma_reconnects(const PvrdmaProperties *properties)
{
    return !g_strcmp0(properties->migration, "reconnect");
}

/*
 * The properties must have passed the check. `in_group` is as in
 * RdmaFabricConfig. On failure, sets *error to a message that the caller frees.
 */
RdmaBackend *pvrdma_backend_new(const PvrdmaProperties *properties,
                                bool in_group, char **error);

#endif
