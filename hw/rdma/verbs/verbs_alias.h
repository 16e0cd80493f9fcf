/*
 * Registering guest pages with the host.
 *
 * Jobs and the pin cache's workers call it with the device lock, which it drops
 * around the host's calls.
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
/*
 * The adapter can no longer write these pages, so a migration sends them once
 * more. Without a list, they follow `first`.
 */
void rdma_verbs_note_written(VerbsBackend *verbs, const uint64_t *pages,
                             uint64_t first, size_t count);

#endif
