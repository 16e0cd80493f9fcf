/*
 * Doorbells in RAM, which the device polls.
 *
 * Commands and the host call it with the device lock alone. Without
 * doorbells=polled, each function does nothing.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_POLLED_H
#define PVRDMA_POLLED_H

#include "pvrdma.h"

typedef struct PvrdmaPolled {
    uint8_t *pages; /* NULL: every doorbell traps */
    uint16_t contexts[PVRDMA_CONTEXTS]; /* those of processes */
    uint32_t context_count;

    /* The timer's own. */
    RdmaTimer timer;
    int64_t posted_ns; /* when a doorbell last asked for work */
    int64_t polled_ns;
    uint32_t cursor; /* of the sweep through the QPs */
    uint32_t sweep_left;
    uint32_t cq_writes[PVRDMA_CONTEXTS]; /* atomic: those taken so far */
} PvrdmaPolled;

void pvrdma_polled_init(Pvrdma *pv, void *pages);
/* After whatever may have made or destroyed contexts or QPs. */
void pvrdma_polled_follow_objects(Pvrdma *pv);
/* Acts on all that has been posted, as a command must come after that. */
void pvrdma_polled_catch_up(Pvrdma *pv);
/* Before the VM stops: leaves nothing for saved state to miss. */
void pvrdma_polled_settle(Pvrdma *pv);

/* With the lock shared. Changes whenever the context may have armed a CQ. */
uint32_t pvrdma_polled_cq_writes(Pvrdma *pv, uint32_t context,
                                 bool with_unseen);

#endif
