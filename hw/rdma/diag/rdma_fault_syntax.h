/*
 * Fault rules as people write them. docs/faults.md gives the words.
 *
 * The monitor, the properties and loading call these. They take no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_FAULT_SYNTAX_H
#define RDMA_FAULT_SYNTAX_H

#include "rdma_faults.h"

/*
 * The words are a fault's name, then KEY=VALUE. `has_packets` is the backend's
 * injects_faults. Returns NULL, or a message that the caller frees.
 */
char *rdma_fault_parse(const char *const *words, bool has_packets,
                       RdmaFaultRule *rule);
const char *rdma_fault_name(RdmaFault fault);

#endif
