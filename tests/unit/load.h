/*
 * Connections that are kept busy, for a stretch of simulated time.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef LOAD_H
#define LOAD_H

#include "fixture.h"

typedef struct Load {
    Pair *first;
    uint32_t count;
    Pair **pairs;
    uint64_t *completed; /* by each, in the last run */
    uint32_t opcode;
    uint32_t length;
    uint64_t outstanding;
    const uint8_t *data;
} Load;

/* They share the CQs and the memory of an unconnected pair. */
Load *load_new(Pair *p, uint32_t count, uint8_t timeout);
void load_start(Load *load, uint32_t opcode, uint32_t length, uint32_t depth);
/* Every request must succeed. Returns how many completed. */
uint64_t load_run(Load *load, int64_t ns, uint64_t most);
/* Waits for the rest, and checks the data. */
void load_finish(Load *load);

#endif
