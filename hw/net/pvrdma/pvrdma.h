/*
 * The PVRDMA device, as its host sees it. A host needs no other entry.
 *
 * The host calls it with the device lock, unless a function says otherwise; see
 * rdma_host.h.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_H
#define PVRDMA_H

#include "hw/rdma/core/rdma_info.h"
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

/* The guest does not see this limit, so it may differ across a migration. */
#define PVRDMA_DEFAULT_HOST_MEMORY (2ULL << 30)

typedef struct PvrdmaConfig {
    uint32_t poll_wait_us; /* the longest sleep of a vCPU that spins on a CQ */
    /*
     * NULL, or the doorbell BAR as RAM, which the device then polls. The first
     * page must still trap: it is the kernel's, and the kernel cannot take
     * extra CQ events.
     */
    void *polled_doorbells;
    bool slow_doorbells; /* a trapped one takes several wake-ups */
    uint64_t max_host_memory;
    char *faults; /* NULL, or rules with ';' between them */
    bool hostile_timing;
    bool check_buffers;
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
/* Whether the calls marked "may be shared" may share the device lock. */
bool pvrdma_is_concurrent(const Pvrdma *pv);

/* Replaces the ranges. With `logged`, the device reports each write. */
void pvrdma_set_ram(Pvrdma *pv, const RdmaRamRange *ranges, size_t count,
                    bool logged);
/*
 * The host is about to map zeros in place of RAM that has gone. The device
 * sends nothing until pvrdma_set_ram has given it an empty table. A signal
 * handler may call this.
 */
void pvrdma_lose_ram(Pvrdma *pv);
/* Whether the host repeats some writes, as rdma_rewrites.h says. */
void pvrdma_set_rewrites(Pvrdma *pv, bool enabled);
/*
 * Gives the next spans to repeat, and marks the previous spans as done. Call it
 * until it gives none, and again after RdmaHostOps.schedule or a pause.
 */
size_t pvrdma_next_rewrites(Pvrdma *pv, RdmaDmaSpan *spans, size_t most);

/*
 * If this function or pvrdma_register_write returns true, a job is still
 * running: call pvrdma_wait before the guest goes on.
 */
bool pvrdma_reset(Pvrdma *pv);
/* Without the lock. Waits for the work that is queued now. */
void pvrdma_wait(Pvrdma *pv);
/*
 * If a signal is pending, the driver fails a command unless its interrupt
 * handler has run by the time that the write to PVRDMA_REGISTER_REQUEST
 * returns. So the host holds the writing vCPU and calls this function, without
 * the lock, to wait briefly for a slow command. True means that the interrupt
 * has been raised. The host then gives another vCPU time to take the interrupt:
 * PVRDMA_INTERRUPT_US, if the host cannot watch the vCPUs.
 */
bool pvrdma_await_response(Pvrdma *pv);
#define PVRDMA_INTERRUPT_US 50

/* Call it when the timer expires, and after RdmaHostOps.schedule. */
void pvrdma_run(Pvrdma *pv);
/* The device of a stopped VM leaves its memory alone. */
void pvrdma_set_vm_stopped(Pvrdma *pv, bool stopped);

/*
 * Without bus mastering the device is suspended, and keeps its objects: the
 * driver cannot make them again after the guest's sleep. Returns as
 * pvrdma_reset does.
 */
bool pvrdma_set_bus_master(Pvrdma *pv, bool enabled);
bool pvrdma_is_suspended(const Pvrdma *pv);

typedef enum PvrdmaStatePart {
    PVRDMA_STATE_WHOLE,
    /* What a destination's adapter must offer. The VM may be running. */
    PVRDMA_STATE_NEEDS,
} PvrdmaStatePart;

/*
 * For a stopped VM, before the last of its RAM is saved. An adapter's QPs fail,
 * and the guest's addresses leave the host until the VM runs. Returns as
 * pvrdma_reset does.
 */
bool pvrdma_quiesce(Pvrdma *pv);
/* Saving and loading need the device paused, and leave guest memory alone. */
GBytes *pvrdma_save(Pvrdma *pv, PvrdmaStatePart part, char **error);
/*
 * Loads into a device that is reset. On failure the device resets, as by
 * pvrdma_reset, and the caller frees the returned message. `rolling_back` fails
 * remote connections.
 */
char *pvrdma_load(Pvrdma *pv, PvrdmaStatePart part, const void *state,
                  size_t len, bool rolling_back);

/* The Ethernet port. RdmaPortHandlers describes these four. */
bool pvrdma_port_receive(Pvrdma *pv, const uint8_t *packet, size_t header_bytes,
                         size_t len);
bool pvrdma_port_transmit(Pvrdma *pv, const struct iovec *iov, int count,
                          size_t header_bytes);
bool pvrdma_port_attach(Pvrdma *pv, const RdmaSocketConfig *config);
GBytes *pvrdma_port_detach(Pvrdma *pv, bool force);
/* The port's state has changed. Only a change of carrier is a guest's event. */
void pvrdma_link_changed(Pvrdma *pv, bool carrier_changed);

/* Takes a new connection to rdmacm-mux, or -1 if the last has closed. */
void pvrdma_set_mux(Pvrdma *pv, int fd);

/* Events that only the host can see. The device counts and logs them. */
typedef enum PvrdmaHostEvent {
    PVRDMA_BAR_REENTERED, /* the value is the offset */
    PVRDMA_REGISTER_WRITTEN_BY_DMA, /* the value is the offset */
    PVRDMA_ETHERNET_DROPPED, /* the value is the frame's length */
    PVRDMA_IOEVENTFD_ADDED, /* the value is the doorbell's */
} PvrdmaHostEvent;

void pvrdma_report(Pvrdma *pv, PvrdmaHostEvent event, uint64_t value);

/* For the monitor. */
void pvrdma_describe(Pvrdma *pv, RdmaDeviceSummary *summary);
void pvrdma_foreach_qp(Pvrdma *pv,
                       void (*visit)(const RdmaQpSummary *qp, void *opaque),
                       void *opaque);
void pvrdma_foreach_stat(Pvrdma *pv,
                         void (*visit)(const char *name, uint64_t value,
                                       void *opaque),
                         void *opaque);
void pvrdma_foreach_failure(Pvrdma *pv,
                            void (*visit)(const RdmaFailure *failure,
                                          void *opaque),
                            void *opaque);

/*
 * Adds a rule: a fault's name, then KEY=VALUE words. Returns its number, or 0
 * with *error set to a message that the caller frees.
 */
uint32_t pvrdma_inject(Pvrdma *pv, const char *const *words, char **error);
/* Clears one rule, or with 0 all. Returns false if there is no such rule. */
bool pvrdma_clear_faults(Pvrdma *pv, uint32_t rule);
void pvrdma_foreach_rule(Pvrdma *pv,
                         void (*visit)(const RdmaFaultSummary *rule,
                                       void *opaque),
                         void *opaque);

/* Accesses to the BARs, of any size. */
uint32_t pvrdma_register_read(Pvrdma *pv, uint64_t offset, unsigned size);
bool pvrdma_register_write(Pvrdma *pv, uint64_t offset, uint32_t value,
                           unsigned size);
/*
 * For a host whose doorbells are slow: whether the process that has just rung
 * would now poll in vain, for a short message's ACK or on an empty CQ. For the
 * former, this serves the links once. The lock may be shared.
 */
bool pvrdma_doorbell_is_unanswered(Pvrdma *pv, uint64_t offset, uint32_t value);
uint32_t pvrdma_doorbell_read(Pvrdma *pv, uint64_t offset);
/*
 * The lock may be shared. If the result is RDMA_DOORBELL_POLL_SLEEP, the host
 * calls pvrdma_poll_sleep.
 */
RdmaDoorbellResult pvrdma_doorbell_write(Pvrdma *pv, uint64_t offset,
                                         uint32_t value, unsigned size);
/* Without the lock. */
void pvrdma_poll_sleep(Pvrdma *pv, bool may_sleep);
/*
 * Acts on a doorbell that the guest wrote some time ago without an exit.
 * Returns true if the device was waiting for the doorbell.
 */
bool pvrdma_doorbell_replay(Pvrdma *pv, uint64_t offset, uint32_t value);

#endif
