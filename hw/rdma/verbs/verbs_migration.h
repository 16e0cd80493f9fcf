/*
 * Stopping the adapter for saved state, and going on when the VM runs again.
 *
 * The core calls these operations with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_MIGRATION_H
#define VERBS_MIGRATION_H

#include "verbs_state.h"

RdmaJob rdma_verbs_quiesce;
void rdma_verbs_state_changed(RdmaBackend *backend);

#endif
