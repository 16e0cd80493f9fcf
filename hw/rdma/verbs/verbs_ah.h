/*
 * The cache of address handles.
 *
 * verbs_send.c and jobs call it with the device lock. The workers take that
 * lock between host calls.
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
/*
 * Returns a reference. If all handles are in use, returns NULL: the QP waits.
 */
VerbsAh *rdma_verbs_ah_get(VerbsQp *vqp, const VerbsGid *source,
                           const RdmaRoute *route);
void rdma_verbs_ah_put(VerbsAh *ah);
/* If the handle is pending, the QP starts to wait for it. */
VerbsAhState rdma_verbs_ah_use(VerbsAh *ah, VerbsQp *vqp, struct ibv_ah **host);
void rdma_verbs_ah_flush_pd(VerbsPd *vpd);
/* A handle occupies its GID's index in the host's table, so it must go. */
void rdma_verbs_ah_flush_source(VerbsBackend *verbs, const VerbsGid *source);

struct ibv_ah_attr rdma_verbs_address(const VerbsBackend *verbs,
                                      const RdmaRoute *route, int host_index);
/* Without the lock. The host can give an index to another address any time. */
bool rdma_verbs_index_holds(const VerbsBackend *verbs, int host_index,
                            const RdmaGid *gid);

#endif
