/*
 * The host port's state, and which addresses the guest may use on it.
 *
 * Jobs call it with the device lock, which it drops around the host's calls.
 * Posting only looks addresses up.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_PORT_H
#define VERBS_PORT_H

#include "verbs_state.h"

void rdma_verbs_set_port(VerbsBackend *verbs, const struct ibv_port_attr *attr);
void rdma_verbs_query_port(RdmaBackend *backend);
void rdma_verbs_limit_link(RdmaBackend *backend, RdmaLinkState *link);
void rdma_verbs_refresh_gids(VerbsBackend *verbs);
void rdma_verbs_refresh_later(VerbsBackend *verbs);
void rdma_verbs_bind_gid(RdmaBackend *backend, const RdmaGid *gid);
void rdma_verbs_unbind_gid(RdmaBackend *backend, const RdmaGid *gid);
/* Returns NULL, and says why, if the guest cannot send from this address. */
const VerbsGid *rdma_verbs_source(VerbsBackend *verbs, const RdmaGid *gid);
/* Has the host add or remove an address, unless the guest is refused it. */
void rdma_verbs_announce(VerbsBackend *verbs, VerbsGid *vgid, bool bound);
/* The caller frees the text. */
char *rdma_verbs_explain_refusal(const VerbsGid *vgid);
void rdma_verbs_send_to_mux(VerbsBackend *verbs, uint32_t operation,
                            const RdmaGid *gid);

#endif
