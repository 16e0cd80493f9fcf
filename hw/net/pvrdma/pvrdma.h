/*
 * The PVRDMA device, as its host sees it. The rules in rdma_host.h apply.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_H
#define PVRDMA_H

#include "hw/rdma/core/rdma_device.h"
#include "pvrdma_abi.h"

#define PVRDMA_REGISTER_BAR_BYTES RDMA_PAGE_BYTES
/* One doorbell page for the kernel, and one for each process. */
#define PVRDMA_CONTEXTS 1024U
#define PVRDMA_DOORBELL_BAR_BYTES ((uint64_t)PVRDMA_CONTEXTS * RDMA_PAGE_BYTES)

/*
 * Name, field of RdmaLimits, default, lowest and highest. The READ depths are
 * Soft-RoCE's: perftest applies its peer's depth without asking its own device.
 */
#define PVRDMA_LIMIT_PROPERTIES(X) \
    X("dev-caps-max-mr-size", max_mr_size, 1U << 30, 4096, 1U << 30) \
    X("dev-caps-max-qp", max_qp, 32768, 3, 65535) \
    X("dev-caps-max-cq", max_cq, 32768, 2, 1U << 18) \
    X("dev-caps-max-mr", max_mr, 131072, 2, 1U << 20) \
    X("dev-caps-max-pd", max_pd, 32768, 2, 1U << 20) \
    X("dev-caps-max-ah", max_ah, 65536, 1, 1U << 24) \
    X("dev-caps-max-srq", max_srq, 4096, 0, 65535) \
    X("dev-caps-max-qp-init-rd-atom", max_rd_atomic, 128, 1, 255) \
    X("dev-caps-qp-rd-atom", max_dest_rd_atomic, 128, 1, 255)

/* The guest does not see this one, so it may differ across a migration. */
#define PVRDMA_DEFAULT_HOST_MEMORY (2ULL << 30)

/* The limits that a user can set. */
typedef struct PvrdmaConfig {
    uint64_t max_host_memory;
#define PVRDMA_CONFIG_FIELD(name, field, ...) uint64_t field;
    PVRDMA_LIMIT_PROPERTIES(PVRDMA_CONFIG_FIELD)
#undef PVRDMA_CONFIG_FIELD
} PvrdmaConfig;

typedef struct Pvrdma Pvrdma;

/*
 * Takes the backend. On failure, sets *error to a message that the caller
 * frees. pvrdma_free is called without the lock.
 */
Pvrdma *pvrdma_new(const PvrdmaConfig *config, RdmaBackend *backend,
                   const RdmaHostOps *host_ops, void *host, char **error);
void pvrdma_free(Pvrdma *pv);

/*
 * If this or pvrdma_register_write returns true, the work is still to be done:
 * call rdma_device_wait before the guest goes on.
 */
bool pvrdma_reset(Pvrdma *pv);

/*
 * Without bus mastering the device is suspended, and keeps its objects: the
 * driver cannot make them again after the guest's sleep. Returns as the above.
 */
bool pvrdma_set_bus_master(Pvrdma *pv, bool enabled);

/* Both need the device paused, and leave guest memory alone. */
GBytes *pvrdma_save(Pvrdma *pv, char **error);
/*
 * Loads into a device that is reset. On failure it stays so, and this returns a
 * message that the caller frees. `rolling_back` fails remote connections.
 */
char *pvrdma_load(Pvrdma *pv, const void *state, size_t len, bool rolling_back);

/* For running it, its link and its counters. */
RdmaDevice *pvrdma_rdma(Pvrdma *pv);

/* Accesses to the BARs, of any size. */
uint32_t pvrdma_register_read(Pvrdma *pv, uint64_t offset, unsigned size);
bool pvrdma_register_write(Pvrdma *pv, uint64_t offset, uint32_t value,
                           unsigned size);
uint32_t pvrdma_doorbell_read(Pvrdma *pv, uint64_t offset);
/* Returns true for a poll of a CQ that stays empty. */
bool pvrdma_doorbell_write(Pvrdma *pv, uint64_t offset, uint32_t value,
                           unsigned size);

#endif
