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
#include "hw/rdma/netio/rdma_socket.h"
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

typedef struct PvrdmaConfig {
    uint32_t poll_wait_us; /* the longest rest of a vCPU that spins on a CQ */
    /*
     * NULL, or the doorbell BAR as RAM, which the device then polls. The first
     * page is the kernel's, and must still trap: it cannot take extra events.
     */
    void *polled_doorbells;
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
/* Whether the calls that say so may come with the device lock shared. */
bool pvrdma_is_concurrent(const Pvrdma *pv);

/* Replaces the ranges. If they are `logged`, the host hears of each write. */
void pvrdma_set_ram(Pvrdma *pv, const RdmaRamRange *ranges, size_t count,
                    bool logged);
/*
 * The host is about to put zeros in place of RAM that has gone. Nothing leaves
 * the device until it has had no ranges. A signal handler may call this.
 */
void pvrdma_lose_ram(Pvrdma *pv);
/* Whether the host repeats some writes, as rdma_rewrites.h says. */
void pvrdma_set_rewrites(Pvrdma *pv, bool enabled);
/*
 * Gives the next spans to repeat, and takes the last ones for done. Call it
 * again until it gives none; then after RdmaHostOps.schedule, or a pause.
 */
size_t pvrdma_next_rewrites(Pvrdma *pv, RdmaDmaSpan *spans, size_t most);

/*
 * If this or pvrdma_register_write returns true, the work is still to be done:
 * call pvrdma_wait before the guest goes on.
 */
bool pvrdma_reset(Pvrdma *pv);
/* Without the lock. Waits for the work that is queued now. */
void pvrdma_wait(Pvrdma *pv);
/*
 * If a signal is pending, the driver fails a command unless its interrupt
 * handler has run by the time that the write to PVRDMA_REGISTER_REQUEST
 * returns. So the host holds that vCPU. It calls this without the lock, to wait
 * a little for a slow command. If the interrupt has been raised, this returns
 * true, and the host gives another vCPU time to take it: PVRDMA_INTERRUPT_US,
 * where it cannot see that vCPU.
 */
bool pvrdma_await_response(Pvrdma *pv);
#define PVRDMA_INTERRUPT_US 50

/* Call it when the timer expires, and after RdmaHostOps.schedule. */
void pvrdma_run(Pvrdma *pv);
/* The device of a stopped VM leaves its memory alone. */
void pvrdma_set_vm_stopped(Pvrdma *pv, bool stopped);

/*
 * Without bus mastering the device is suspended, and keeps its objects: the
 * driver cannot make them again after the guest's sleep. Returns as the above.
 */
bool pvrdma_set_bus_master(Pvrdma *pv, bool enabled);
bool pvrdma_is_suspended(const Pvrdma *pv);

/* Both need the device paused, and leave guest memory alone. */
GBytes *pvrdma_save(Pvrdma *pv, char **error);
/*
 * Loads into a device that is reset. On failure it stays so, and this returns a
 * message that the caller frees. `rolling_back` fails remote connections.
 */
char *pvrdma_load(Pvrdma *pv, const void *state, size_t len, bool rolling_back);

/* Returns false for a frame that is the guest's Ethernet driver's. */
bool pvrdma_receive_frame(Pvrdma *pv, const uint8_t *frame, size_t len);
/*
 * The same for what a tap gives, which may be a UDP super-packet from the time
 * of a loan. What is not RDMA's goes to RdmaHostOps.pass_frame.
 */
void pvrdma_receive_packet(Pvrdma *pv, uint8_t *packet, size_t header_bytes,
                           size_t len);
/*
 * The guest's Ethernet driver sends a frame that starts with these bytes. That
 * is how the device learns its VLANs and MACs. The lock may be shared.
 */
#define PVRDMA_SEEN_BYTES 128
void pvrdma_see_ethernet(Pvrdma *pv, const uint8_t *frame, size_t len);
/* There is room again, after RdmaHostOps.send_frame returned false. */
void pvrdma_link_ready(Pvrdma *pv);
/* The carrier has come or gone. */
void pvrdma_link_changed(Pvrdma *pv);
/* The rest of RdmaHostOps.link_state has changed. */
void pvrdma_link_configured(Pvrdma *pv);

/*
 * From now on the engine reads the netdev's descriptor, and sends on it.
 * Returns false if the device has no use for it.
 */
bool pvrdma_attach_socket(Pvrdma *pv, const RdmaSocketConfig *config);
/*
 * Returns the part of a frame that has been read from a stream. Unless it is
 * forced, returns NULL instead if RDMA has used the socket since the last call.
 */
GBytes *pvrdma_detach_socket(Pvrdma *pv, bool force);
/*
 * Sends a frame on the lent socket, or returns false if that is full. The lock
 * may be shared, and RdmaHostOps.send_while_paused may call this.
 */
bool pvrdma_send_ethernet(Pvrdma *pv, const struct iovec *iov, int count);

/* Takes a new connection to rdmacm-mux, or -1 if the last has closed. */
void pvrdma_set_mux(Pvrdma *pv, int fd);

/* What only the host can see go wrong. The device counts and logs it. */
typedef enum PvrdmaHostEvent {
    PVRDMA_BAR_REENTERED, /* the value is the offset */
    PVRDMA_REGISTER_WRITTEN_BY_DMA, /* the same */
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
/* That rule, or with 0 all. Returns false if there is none such. */
bool pvrdma_clear_faults(Pvrdma *pv, uint32_t rule);
void pvrdma_foreach_rule(Pvrdma *pv,
                         void (*visit)(const RdmaFaultSummary *rule,
                                       void *opaque),
                         void *opaque);

/* Accesses to the BARs, of any size. */
uint32_t pvrdma_register_read(Pvrdma *pv, uint64_t offset, unsigned size);
bool pvrdma_register_write(Pvrdma *pv, uint64_t offset, uint32_t value,
                           unsigned size);
uint32_t pvrdma_doorbell_read(Pvrdma *pv, uint64_t offset);
/* The lock may be shared. After RDMA_DOORBELL_POLL_SLEEP, call
 * pvrdma_poll_sleep. */
RdmaDoorbellResult pvrdma_doorbell_write(Pvrdma *pv, uint64_t offset,
                                         uint32_t value, unsigned size);
/* Without the lock. */
void pvrdma_poll_sleep(Pvrdma *pv, bool may_sleep);
/*
 * For a doorbell of receives or of a poll, which the guest has written unheard
 * some time ago. Returns true if the device was waiting for it.
 */
bool pvrdma_doorbell_replay(Pvrdma *pv, uint64_t offset, uint32_t value);

#endif
