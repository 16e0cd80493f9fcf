/*
 * The transport in saved state.
 *
 * The core calls it on a paused device, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_SAVED_H
#define SOFT_SAVED_H

#include "hw/rdma/core/rdma_types.h"

void rdma_soft_serialize(RdmaBackend *backend, RdmaStateStream *stream);
void rdma_soft_serialize_qp(RdmaQp *qp, RdmaStateStream *stream);

#endif
