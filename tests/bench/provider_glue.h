/*
 * The extended provider's own code for posting and polling, on rings that the
 * driver model has made. Its types have the model's names, so they stay hidden.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PROVIDER_GLUE_H
#define PROVIDER_GLUE_H

#include <infiniband/verbs.h>

/* In contiguous memory. */
typedef struct ProviderRing {
    void *state;
    void *slots;
    uint32_t depth;
    uint32_t stride;
} ProviderRing;

typedef void ProviderDoorbell(void *opaque, unsigned offset, uint32_t value);

struct ibv_context *provider_open(ProviderDoorbell *doorbell, void *opaque);
struct ibv_cq *provider_adopt_cq(struct ibv_context *context, uint32_t handle,
                                 ProviderRing ring);
/* An RC QP that is ready to send, with one SGE. */
struct ibv_qp *provider_adopt_qp(struct ibv_cq *send_cq, struct ibv_cq *recv_cq,
                                 uint32_t handle, ProviderRing send,
                                 ProviderRing recv);

#endif
