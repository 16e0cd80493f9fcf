/*
 * Protection domains, regions and keys on the host.
 *
 * Jobs call it, and posting does to translate keys, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_MR_H
#define VERBS_MR_H

#include "verbs_request.h"

int rdma_verbs_create_pd(RdmaBackend *backend, RdmaPd *pd);
void rdma_verbs_destroy_pd(RdmaPd *pd);
int rdma_verbs_create_mr(RdmaBackend *backend, RdmaMr *mr);
void rdma_verbs_destroy_mr(RdmaMr *mr);
void rdma_verbs_mr_note_written(const RdmaMr *mr);
/*
 * Makes *count SGEs, unless a key is bad or the QP has to wait. *pins holds the
 * registrations that the SGEs need, from one try to the next. For an SRQ, vqp
 * and pins are NULL.
 */
VerbsAction rdma_verbs_translate(RdmaPd *pd, VerbsQp *vqp, GSList **pins,
                                 const RdmaSgList *list, uint32_t access,
                                 struct ibv_sge *sges, int *count);

#endif
