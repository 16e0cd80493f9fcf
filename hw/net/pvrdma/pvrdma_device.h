/*
 * Reset, the shared region and activation. Jobs call these.
 *
 * Jobs and the host call it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_DEVICE_H
#define PVRDMA_DEVICE_H

#include "pvrdma_state.h"

void pvrdma_reset_now(Pvrdma *pv);
int pvrdma_load_shared_region(Pvrdma *pv, uint64_t address);
int pvrdma_activate(Pvrdma *pv);
void pvrdma_raise_region_limit(Pvrdma *pv);
/* Applies the driver's version and features, from the shared region. */
void pvrdma_follow_driver(Pvrdma *pv);
uint32_t pvrdma_fast_reg_pages(const Pvrdma *pv);

#endif
