/*
 * Objects that the guest does not know of.
 *
 * A signal can end the driver's wait for a response. The driver then treats the
 * creation as failed, frees the object's memory, and never destroys the object.
 * The freed memory includes the page directory, which never changes while an
 * object lives. So a directory that the guest reuses reveals an orphan.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_ORPHANS_H
#define PVRDMA_ORPHANS_H

#include "hw/rdma/core/rdma_types.h"
#include "pvrdma_abi_commands.h"

#define PVRDMA_RECENT_CREATIONS 64

typedef struct PvrdmaCreation {
    uint64_t directory; /* 0: the entry is unused */
    uint64_t first_table;
    uint32_t command;
    uint32_t handle;
} PvrdmaCreation;

/* An older orphan is destroyed with its PD or its context. */
typedef struct PvrdmaCreations {
    PvrdmaCreation recent[PVRDMA_RECENT_CREATIONS];
    uint32_t count;
} PvrdmaCreations;

void pvrdma_creations_add(PvrdmaCreations *creations, const RdmaDevice *dev,
                          const PvrdmaRequest *request, uint32_t handle);
/* The object that this command made has been destroyed. */
void pvrdma_creations_remove(PvrdmaCreations *creations, uint32_t command,
                             uint32_t handle);
/* Before the next creation. Returns false if there is no orphan left. */
bool pvrdma_creations_take_orphan(PvrdmaCreations *creations,
                                  const RdmaDevice *dev,
                                  const PvrdmaRequest *next,
                                  PvrdmaCreation *orphan);

#endif
