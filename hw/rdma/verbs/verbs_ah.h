/*
 * The cache of address handles.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_AH_H
#define VERBS_AH_H

#include "verbs_state.h"

typedef struct VerbsAh VerbsAh;
typedef enum VerbsAhState {
    VERBS_AH_READY,
    VERBS_AH_PENDING,
    VERBS_AH_UNREACHABLE,
} VerbsAhState;

void rdma_verbs_ah_start(VerbsBackend *verbs);
void rdma_verbs_ah_stop(VerbsBackend *verbs);
/* Returns a reference; or NULL, and the QP waits, if all are in flight. */
VerbsAh *rdma_verbs_ah_get(VerbsQp *vqp, const VerbsGid *source,
                           const RdmaRoute *route);
void rdma_verbs_ah_put(VerbsAh *ah);
/* The QP waits for a handle that is pending. */
VerbsAhState rdma_verbs_ah_use(VerbsAh *ah, VerbsQp *vqp, struct ibv_ah **host);
void rdma_verbs_ah_flush_pd(VerbsPd *vpd);
/* Handles keep their GID's place in the host's table. */
void rdma_verbs_ah_flush_source(VerbsBackend *verbs, const VerbsGid *source);

struct ibv_ah_attr rdma_verbs_address(const VerbsBackend *verbs,
                                      const RdmaRoute *route, int host_index);
/* Without the lock. An index can pass to another address at any time. */
bool rdma_verbs_index_holds(const VerbsBackend *verbs, int host_index,
                            const RdmaGid *gid);

#endif
