/*
 * The cache of host registrations that stand in for the guest kernel's regions.
 *
 * Posting calls it with the device lock. The workers take that lock between
 * host calls.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_PIN_H
#define VERBS_PIN_H

#include "verbs_request.h"

void rdma_verbs_pin_start(VerbsBackend *verbs);
void rdma_verbs_pin_stop(VerbsBackend *verbs);
void rdma_verbs_pin_flush_pd(VerbsPd *vpd);
/* Marks the pins in use dirty. The others were marked as they fell idle. */
void rdma_verbs_pin_note_written(VerbsBackend *verbs);
/* These return a reference, which may be pending; or NULL for lack of room. */
VerbsPin *rdma_verbs_pin_range(const RdmaPd *pd, uint64_t addr,
                               uint32_t length);
VerbsPin *rdma_verbs_pin_region(const RdmaMr *mr);
VerbsPin *rdma_verbs_pin_hold(VerbsPin *pin);
void rdma_verbs_pin_put(VerbsPin *pin);
void rdma_verbs_pins_put(GSList **pins);
/* Returns NULL until the pages are registered. */
struct ibv_mr *rdma_verbs_pin_host(const VerbsPin *pin);
/* Replaces a request's pins. `full`: the cache had no room for one more. */
VerbsAction rdma_verbs_await_pins(VerbsQp *vqp, GSList **held, GSList *pins,
                                  bool full);

#endif
