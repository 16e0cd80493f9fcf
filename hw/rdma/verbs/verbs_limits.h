/*
 * What the adapter lets the guest have: limits, features, and QPs at all.
 *
 * The backend calls it at start-up, and jobs call it with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_LIMITS_H
#define VERBS_LIMITS_H

#include "verbs_state.h"

/* At start-up. Returns NULL, or why the adapter is refused, to be freed. */
char *rdma_verbs_check_provider(VerbsBackend *verbs);
void rdma_verbs_set_limits(VerbsBackend *verbs);
/* From a job. Warns if it refuses. May repeat the test for scatter-to-CQE. */
bool rdma_verbs_allows_qps(VerbsBackend *verbs);

#endif
