/*
 * Reading the guest's page directories.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PAGES_H
#define PVRDMA_PAGES_H

#include "hw/rdma/core/rdma_types.h"

/* Copies entries first to first + count - 1, each of which must be aligned. */
bool pvrdma_pages_read(RdmaDevice *dev, uint64_t directory, uint32_t first,
                       uint32_t count, uint64_t *pages);

#endif
