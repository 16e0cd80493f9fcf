/*
 * A device as the monitor shows it, in the same way in every host.
 *
 * A host's monitor calls it with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_QUERY_H
#define PVRDMA_QUERY_H

#include "pvrdma_properties.h"

/* Builds a host's own JSON. A member of a list has no name. */
typedef struct PvrdmaWriter {
    void *(*object)(void *parent, const char *name);
    void *(*list)(void *parent, const char *name);
    void (*text)(void *parent, const char *name, const char *value);
    void (*number)(void *parent, const char *name, uint64_t value);
    void (*flag)(void *parent, const char *name, bool value);
} PvrdmaWriter;

/*
 * Adds the members of rdma.json's RdmaInfo to an object, but `path` and `id`.
 */
void pvrdma_query(Pvrdma *pv, const PvrdmaProperties *properties, bool with_qps,
                  const PvrdmaWriter *writer, void *info);
/* Adds an RdmaFaultInfo to the list for each rule. The id may be NULL. */
void pvrdma_query_faults(Pvrdma *pv, const char *path, const char *id,
                         const PvrdmaWriter *writer, void *list);
/* Appends what "info rdma" says after the device's name. */
void pvrdma_print(Pvrdma *pv, const PvrdmaProperties *properties,
                  GString *text);

#endif
