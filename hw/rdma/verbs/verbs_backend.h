/*
 * The verbs backend, whose objects are a host adapter's.
 *
 * A host calls the constructor without a lock, and the core calls the
 * operations with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_BACKEND_H
#define VERBS_BACKEND_H

#include "hw/rdma/core/rdma_types.h"

#define RDMA_VERBS_DEFAULT_PIN_CACHE (256ULL << 20)

typedef struct RdmaVerbsConfig {
    char *device;
    uint8_t port;
    char *interface; /* NULL: the adapter's own */
    char *gid_prefixes; /* NULL: any address that is not the host's */
    bool has_mux;
    bool trusts_guest; /* with what can hurt the host */
    bool migrates; /* its state may be saved and loaded */
    uint64_t pin_cache_bytes;
    uint8_t service_level; /* where the guest gives 0 */
} RdmaVerbsConfig;

/* On failure, sets *error to a message that the caller frees. */
RdmaBackend *rdma_verbs_new(const RdmaVerbsConfig *config, char **error);

#endif
