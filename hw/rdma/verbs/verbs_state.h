/*
 * The verbs backend's state, its lock, and its reports.
 *
 * The files of this folder use it. The device lock guards the state, except
 * where a field says otherwise. No host call that can block is made with the
 * lock: VERBS_UNLOCKED drops it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_STATE_H
#define VERBS_STATE_H

#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/mux/host_port.h"
#include "hw/rdma/mux/mux_stream.h"
#include "verbs_provider.h"

typedef struct VerbsBackend VerbsBackend;
typedef struct VerbsGid VerbsGid;
typedef struct VerbsPd VerbsPd;
typedef struct VerbsCq VerbsCq;
typedef struct VerbsSrq VerbsSrq;
typedef struct VerbsQp VerbsQp;
typedef struct VerbsPin VerbsPin;

/* One of the guest's addresses. */
struct VerbsGid {
    RdmaGid gid;
    const char *refusal; /* why the device does not let the guest have it */
    const char *mux_refusal;
    int host_index; /* -1: the host lacks the address */
    uint64_t generation; /* changes with host_index */
    bool announced; /* the host has been asked to carry it */
    bool was_usable; /* when the adapter was quiesced, here or elsewhere */
};

/* Counted with g_atomic_rc_box, as handles and pins outlive the guest's PD. */
struct VerbsPd {
    struct ibv_pd *host;
    GQueue handles;
    GQueue pins;
};

struct VerbsQp {
    RdmaQp *qp; /* NULL once the guest has destroyed it */
    VerbsBackend *verbs;
    struct ibv_qp *host; /* NULL for QP1, and for a QP from saved state */
    enum ibv_qp_state host_state; /* as last set */
    uint32_t epoch; /* changes when the QP's requests are cancelled */
    uint32_t events_received; /* events to wait for; guarded by control.lock */

    uint32_t sends_posted;
    uint32_t sends_completed;
    RdmaSendWr *unposted; /* the newest request, if the host lacks it */
    bool unposted_is_done; /* `unposted` only waits for its turn to complete */
    bool may_invalidate;
    uint32_t recvs_posted; /* each stays in the guest's ring until it ends */

    enum {
        VERBS_INLINE_NONE,
        VERBS_INLINE_WANTED,
        VERBS_INLINE_TRIED,
    } inline_state;
    struct ibv_mr *inline_room;
    uint32_t inline_used;

    GQueue recv_pins; /* a kernel QP's: a list for each posted receive */
    GSList *next_recv_pins;
    bool recv_waits;
    GQueue windows;
    GList link;
    GQueue *waits_in;
};

/* A thread that runs a GLib main context. */
typedef struct VerbsLoop {
    GMainContext *context;
    GThread *thread;
    int stop; /* atomic */
} VerbsLoop;

/* The thread for jobs. */
typedef struct VerbsControl {
    GThreadPool *thread;
    GMutex lock; /* for the rest; taken after the device's */
    GCond changed;
    uint64_t queued;
    uint64_t done;
    uint32_t event_types_seen;
    uint32_t event_types_missed;
} VerbsControl;

typedef struct VerbsAhCache {
    GHashTable *entries;
    GQueue idle; /* the least recently used first */
    GQueue waiting_for_room; /* of VerbsQp */
    GThreadPool *workers;
} VerbsAhCache;

typedef struct VerbsPinCache {
    GHashTable *entries;
    GQueue idle; /* the least recently used first */
    uint64_t bytes;
    uint64_t idle_bytes;
    uint64_t limit;
    GThreadPool *workers;
} VerbsPinCache;

typedef enum VerbsNumbered {
    VERBS_QP,
    VERBS_REGION,
    VERBS_WINDOW,
    VERBS_NUMBERED_KINDS,
} VerbsNumbered;

/* See verbs_retired.c. */
typedef struct VerbsRetired {
    GHashTable *numbers[VERBS_NUMBERED_KINDS];
    GSList *placeholders[VERBS_NUMBERED_KINDS];
    struct ibv_cq *cq; /* the placeholder QPs' */
} VerbsRetired;

struct VerbsBackend {
    RdmaBackend base;

    /* These do not change. */
    RdmaHostPort port;
    const VerbsProvider *provider;
    struct ibv_comp_channel *channel;
    struct ibv_mr *invalid_mr; /* its key works on no QP of the guest's */
    GArray *prefixes;
    bool has_mux;
    bool trusts_guest;
    bool migrates;
    uint8_t service_level;

    VerbsControl control;
    VerbsLoop completion_loop;
    VerbsLoop mad_loop;

    VerbsVerdict verdict; /* on scatter-to-CQE */
    bool port_up;
    uint32_t port_mtu;
    bool refresh_queued;
    bool gid_table_full;
    GHashTable *gids; /* of VerbsGid */
    GQueue granted; /* of RdmaGid: once bound, and perhaps still on the host */
    uint64_t gid_generation;

    VerbsAhCache ah_cache;
    VerbsPinCache pin_cache;
    unsigned receivers_waiting; /* QPs whose next receive waits for a pin */
    GQueue
        waiting_for_receivers; /* QP1, which must not announce those QPs yet */
    GQueue ready; /* of VerbsQp, with sends for the next run */
    GQueue polled_cqs;
    uint32_t epoch;
    RdmaMuxStream *mux;
    uint32_t mux_answers_due; /* about addresses */

    VerbsRetired retired;
    bool claiming; /* the addresses, as the VM runs again; QP1 waits for that */
    bool lost_remote_keys; /* of a process, which has yet to be told */
};

static inline VerbsBackend *rdma_verbs_of(const RdmaDevice *dev)
{
    return (VerbsBackend *)dev->backend;
}

/* If true, the device makes no window and posts no SEND_WITH_INV. */
static inline bool rdma_verbs_forbids_invalidation(const VerbsBackend *verbs)
{
    return verbs->provider->invalidation_can_crash_host && !verbs->trusts_guest;
}

static inline void rdma_verbs_lock(VerbsBackend *verbs)
{
    rdma_device_lock(verbs->base.dev);
}

static inline void rdma_verbs_unlock(VerbsBackend *verbs)
{
    rdma_device_unlock(verbs->base.dev);
}

/* The value of an expression, worked out without the lock. Keeps errno. */
#define VERBS_UNLOCKED(verbs, expression) \
    ({ \
        __auto_type result_ = (rdma_verbs_unlock(verbs), (expression)); \
        int errno_ = errno; \
\
        rdma_verbs_lock(verbs); \
        errno = errno_; \
        result_; \
    })

/* Counts the failure, and warns the user once. */
void rdma_verbs_warn(VerbsBackend *verbs, RdmaStat stat, const char *format,
                     ...) G_GNUC_PRINTF(3, 4);
/* Describes an errno, in a text that the caller frees. */
char *rdma_verbs_explain(int error);
/* Reports a host call that failed, and returns a positive errno. */
int rdma_verbs_host_error(VerbsBackend *verbs, const char *action, int error);
/* Leaves out atomics if the adapter has none. */
int rdma_verbs_host_access(const RdmaDevice *dev, uint32_t access);
/* Without the lock. */
void rdma_verbs_release_pd(VerbsPd *vpd);

#endif
