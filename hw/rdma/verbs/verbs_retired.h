/*
 * QP numbers and remote keys from before a migration.
 *
 * Jobs and loading call it, with the device lock, which it may drop.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_RETIRED_H
#define VERBS_RETIRED_H

#include "verbs_state.h"

void rdma_verbs_retire_qp(VerbsBackend *verbs, uint32_t number);
void rdma_verbs_retire_key(VerbsBackend *verbs, uint32_t rkey);
/* The object is an ibv_qp, ibv_mr or ibv_mw. */
bool rdma_verbs_is_retired(const VerbsBackend *verbs, VerbsNumbered kind,
                           const void *object);
/* Without the lock, while no job runs. */
void rdma_verbs_forget_retired(VerbsBackend *verbs);

/* Has the lock, and reports its own failure. */
typedef int VerbsCreate(void *opaque, void **made);
/* Creates an object, again and again until its number is not retired. */
int rdma_verbs_create_unretired(VerbsBackend *verbs, VerbsNumbered kind,
                                VerbsCreate *create, void *opaque, void **made);

#endif
