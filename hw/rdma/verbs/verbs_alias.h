/*
 * Registering guest pages with the host.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_ALIAS_H
#define VERBS_ALIAS_H

#include "verbs_state.h"

/* Registers guest pages, as one range whose first byte is at iova. */
int rdma_verbs_register(VerbsBackend *verbs, struct ibv_pd *pd,
                        const uint64_t *pages, uint64_t iova, uint64_t length,
                        int access, struct ibv_mr **registered);

#endif
