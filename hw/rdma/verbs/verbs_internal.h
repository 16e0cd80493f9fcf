/*
 * The verbs backend's state, shared by its parts. The device's lock guards it,
 * except where a field says otherwise. No host call that can block is made with
 * that lock: VERBS_UNLOCKED lets go of it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VERBS_INTERNAL_H
#define VERBS_INTERNAL_H

#include "hw/rdma/mux/host_port.h"
#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_cq.h"
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/util/rdma_loop.h"
#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_srq.h"
#include "hw/rdma/core/rdma_work.h"
#include "hw/rdma/mux/mux_stream.h"
#include "verbs_provider.h"

/* Requests or completions in one host call. */
#define VERBS_BATCH 32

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

typedef struct VerbsBackend {
    RdmaBackend base;

    /* These do not change. */
    RdmaHostPort port;
    const VerbsProvider *provider;
    struct ibv_comp_channel *channel;
    struct ibv_mr *invalid_mr; /* its key works on no QP of the guest's */
    GArray *prefixes;
    bool has_mux;
    uint8_t service_level;

    VerbsControl control;
    RdmaLoop completion_loop;
    RdmaLoop mad_loop;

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
    GQueue waiting_for_receivers; /* QP1, which must not announce those QPs yet */
    GQueue ready; /* of VerbsQp, with sends for the next run */
    GQueue polled_cqs;
    uint32_t epoch;
    RdmaMuxStream *mux;
} VerbsBackend;

/* One of the guest's addresses. */
typedef struct VerbsGid {
    RdmaGid gid;
    const char *refusal; /* why the device does not let the guest have it */
    const char *mux_refusal;
    int host_index; /* -1: the host lacks it */
    uint64_t generation; /* changes with host_index */
} VerbsGid;

/* Counted with g_atomic_rc_box, as handles and pins outlive the guest's PD. */
typedef struct VerbsPd {
    struct ibv_pd *host;
    GQueue handles;
    GQueue pins;
} VerbsPd;

typedef struct VerbsCq {
    RdmaCq *cq; /* NULL once the guest has destroyed it */
    VerbsBackend *verbs;
    struct ibv_cq *host;
    uint64_t demand; /* the most that its QPs can have outstanding */
    GHashTable *srq_users; /* how many of its QPs receive from each SRQ */
    bool armed;
    bool polled;
    bool resizing;
    RdmaTimer watchdog;
    GList polled_node; /* in the backend's queue while data is set */
} VerbsCq;

typedef struct VerbsSrqSlot {
    uint64_t id;
    RdmaStatus status;
    uint32_t sge_count;
    uint32_t next_free;
    bool posted;
} VerbsSrqSlot;

/* The host finishes these in any order, so each is kept to find its id. */
typedef struct VerbsSrq {
    RdmaSrq *srq; /* NULL once the guest has destroyed it */
    struct ibv_srq *host;
    uint32_t epoch;
    uint32_t posted;
    uint32_t first_free;
    uint32_t sges_per_slot;
    VerbsSrqSlot *slots;
    struct ibv_sge *sges;
} VerbsSrq;

typedef struct VerbsQp {
    RdmaQp *qp; /* NULL once the guest has destroyed it */
    VerbsBackend *verbs;
    struct ibv_qp *host; /* NULL for QP1 */
    enum ibv_qp_state host_state; /* as last set */
    uint32_t epoch; /* changes when its requests are taken back */
    uint32_t events_received; /* events to wait for; guarded by control.lock */

    uint32_t sends_posted;
    uint32_t sends_completed;
    RdmaSendWr *unposted; /* the newest, if the host does not have it */
    bool unposted_is_done; /* it only waits for its turn to complete */
    bool may_invalidate;
    uint32_t recvs_posted; /* they stay in the guest's ring until they end */

    GQueue recv_pins; /* a list for each of those, in the kernel's QPs */
    GSList *next_recv_pins;
    bool recv_waits;
    GQueue windows;
    GList link;
    GQueue *waits_in;
} VerbsQp;

typedef struct VerbsPin VerbsPin;

/* What becomes of a request. */
typedef enum VerbsAction {
    VERBS_POST,
    VERBS_WAIT, /* the QP will have another turn */
    VERBS_COMPLETE_LOCALLY,
} VerbsAction;

typedef enum VerbsWorkKind {
    VERBS_WORK_SEND,
    VERBS_WORK_RECV,
    VERBS_WORK_SRQ,
} VerbsWorkKind;

#define VERBS_EPOCH_MASK 0x3fffffU
#define VERBS_INDEX_MASK 0xffffffU

/* A host request's id. A completion can outlive its QP, so it is no pointer. */
typedef union VerbsWorkId {
    uint64_t value;
    struct {
        uint64_t kind : 2;
        uint64_t handle : 16;
        uint64_t epoch : 22;
        uint64_t index : 24;
    };
} VerbsWorkId;

static inline uint64_t rdma_verbs_work_id(VerbsWorkKind kind, uint32_t handle,
                                          uint32_t epoch, uint32_t index)
{
    return (VerbsWorkId){
        .kind = kind, .handle = handle, .epoch = epoch, .index = index
    }
        .value;
}

static inline uint32_t rdma_verbs_new_epoch(VerbsBackend *verbs)
{
    return ++verbs->epoch & VERBS_EPOCH_MASK;
}

static inline VerbsBackend *rdma_verbs_of(const RdmaDevice *dev)
{
    return (VerbsBackend *)dev->backend;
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

/* verbs_backend.c */
/* Counts it, and warns the user of it once. */
void rdma_verbs_warn(VerbsBackend *verbs, RdmaStat stat, const char *format,
                     ...) G_GNUC_PRINTF(3, 4);
/* Reports a host call that failed, and returns a positive errno. */
int rdma_verbs_host_error(VerbsBackend *verbs, const char *action, int error);
int rdma_verbs_host_access(uint32_t access);

/* verbs_limits.c */
/* At start-up. Returns NULL, or why the adapter is refused, to be freed. */
char *rdma_verbs_check_provider(VerbsBackend *verbs);
void rdma_verbs_set_limits(VerbsBackend *verbs);
/* From a job. Warns if not. May first repeat the test for scatter-to-CQE. */
bool rdma_verbs_allows_qps(VerbsBackend *verbs);

/* verbs_control.c */
void rdma_verbs_control_start(VerbsBackend *verbs);
void rdma_verbs_control_stop(VerbsBackend *verbs);
void rdma_verbs_queue_job(RdmaBackend *backend, RdmaJob *job, void *data);
void rdma_verbs_wait_for_jobs(RdmaBackend *backend);

/* verbs_port.c */
void rdma_verbs_set_port(VerbsBackend *verbs, const struct ibv_port_attr *attr);
void rdma_verbs_query_port(RdmaBackend *backend);
void rdma_verbs_limit_link(RdmaBackend *backend, RdmaLinkState *link);
void rdma_verbs_refresh_gids(VerbsBackend *verbs);
void rdma_verbs_refresh_later(VerbsBackend *verbs);
void rdma_verbs_bind_gid(RdmaBackend *backend, const RdmaGid *gid);
void rdma_verbs_unbind_gid(RdmaBackend *backend, const RdmaGid *gid);
/* Returns NULL, and says why, if the guest cannot send from this address. */
const VerbsGid *rdma_verbs_source(VerbsBackend *verbs, const RdmaGid *gid);
struct ibv_ah_attr rdma_verbs_address(const VerbsBackend *verbs,
                                      const RdmaRoute *route, int host_index);
/* Without the lock. An index can pass to another address at any time. */
bool rdma_verbs_index_holds(const VerbsBackend *verbs, int host_index,
                            const RdmaGid *gid);

/* verbs_mr.c */
int rdma_verbs_create_pd(RdmaBackend *backend, RdmaPd *pd);
void rdma_verbs_destroy_pd(RdmaPd *pd);
/* Without the lock. */
void rdma_verbs_release_pd(VerbsPd *vpd);
int rdma_verbs_create_mr(RdmaBackend *backend, RdmaMr *mr);
void rdma_verbs_destroy_mr(RdmaMr *mr);
/*
 * Makes *count SGEs, unless a key is bad or the QP has to wait. *pins holds
 * what they need, from one try to the next. An SRQ has neither a QP nor pins.
 */
VerbsAction rdma_verbs_translate(RdmaPd *pd, VerbsQp *vqp, GSList **pins,
                               const RdmaSgList *list, uint32_t access,
                               struct ibv_sge *sges, int *count);
/* Replaces a request's pins. `full`: the cache had no room for one more. */
VerbsAction rdma_verbs_await_pins(VerbsQp *vqp, GSList **held, GSList *pins,
                                bool full);

/* verbs_pin.c */
void rdma_verbs_pin_start(VerbsBackend *verbs);
void rdma_verbs_pin_stop(VerbsBackend *verbs);
void rdma_verbs_pin_flush_pd(VerbsPd *vpd);
/* These return a reference, which may be pending; or NULL for lack of room. */
VerbsPin *rdma_verbs_pin_range(const RdmaPd *pd, uint64_t addr,
                               uint32_t length);
VerbsPin *rdma_verbs_pin_region(const RdmaMr *mr);
VerbsPin *rdma_verbs_pin_hold(VerbsPin *pin);
void rdma_verbs_pin_put(VerbsPin *pin);
void rdma_verbs_pins_put(GSList **pins);
/* NULL unless it is ready. */
struct ibv_mr *rdma_verbs_pin_host(const VerbsPin *pin);
bool rdma_verbs_pins_failed(const GSList *pins);
/* Returns true if one is pending. The QP then waits for it. */
bool rdma_verbs_pins_await(const GSList *pins, VerbsQp *vqp);

/* verbs_window.c */
int rdma_verbs_window_create(VerbsBackend *verbs, RdmaMr *mr);
void rdma_verbs_window_destroy(VerbsBackend *verbs, RdmaMr *mr);
void rdma_verbs_free_windows(VerbsQp *vqp);
VerbsPin *rdma_verbs_window_pin(const RdmaMr *mr);
VerbsAction rdma_verbs_fast_register(VerbsQp *vqp, RdmaSendWr *wr,
                                   struct ibv_send_wr *host);
VerbsAction rdma_verbs_invalidate(VerbsQp *vqp, RdmaSendWr *wr,
                                struct ibv_send_wr *host);
void rdma_verbs_invalidated_by_peer(RdmaPd *pd, uint32_t key);

/* verbs_alias.c. Called from jobs and workers. */
/* Registers guest pages, as one range whose first byte is at iova. */
int rdma_verbs_register(VerbsBackend *verbs, struct ibv_pd *pd,
                        const uint64_t *pages, uint64_t iova, uint64_t length,
                        int access, struct ibv_mr **registered);

/* verbs_cq.c */
int rdma_verbs_create_cq(RdmaBackend *backend, RdmaCq *cq);
void rdma_verbs_destroy_cq(RdmaCq *cq);
/* From a job. Makes room for a QP's completions (1), or gives it up (-1). */
void rdma_verbs_cq_reserve(const RdmaQp *qp, int sign);
void rdma_verbs_poll_cq(RdmaCq *cq);
/* Fills the other CQs that the guest polls, which spares it an exit. */
void rdma_verbs_poll_other_cqs(VerbsBackend *verbs);
void rdma_verbs_arm_cq(RdmaCq *cq);
/* Takes all that the host's CQ holds now. */
void rdma_verbs_cq_drain(VerbsCq *vcq);
RdmaJob rdma_verbs_resume;
gboolean rdma_verbs_channel_ready(int fd, GIOCondition condition, void *opaque);

/* verbs_events.c */
gboolean rdma_verbs_event_ready(int fd, GIOCondition condition, void *opaque);
/* Without the lock. Waits briefly for a last WQE, or a drained queue. */
bool rdma_verbs_wait_for_event(VerbsQp *vqp, enum ibv_event_type type);

/* verbs_qp.c */
int rdma_verbs_create_qp(RdmaBackend *backend, RdmaQp *qp);
int rdma_verbs_modify_qp(RdmaQp *qp, const RdmaQpAttr *attr, uint32_t mask);
void rdma_verbs_query_qp(RdmaQp *qp);
void rdma_verbs_stop_qp(RdmaQp *qp);
void rdma_verbs_destroy_qp(RdmaQp *qp);
RdmaJob rdma_verbs_suspend;

/* verbs_send.c */
void rdma_verbs_kick_send(RdmaQp *qp);
void rdma_verbs_run(RdmaBackend *backend);
/* Moves the QP to the back of this queue, or with NULL, out of any. */
void rdma_verbs_wait_in(VerbsQp *vqp, GQueue *queue);
/* Has each QP in the queue try again. */
void rdma_verbs_wake_all(GQueue *queue);
void rdma_verbs_send_completed(VerbsQp *vqp, uint32_t index, RdmaStatus status);
void rdma_verbs_cancel_sends(VerbsQp *vqp);

/* verbs_recv.c */
int rdma_verbs_create_srq(RdmaBackend *backend, RdmaSrq *srq);
void rdma_verbs_destroy_srq(RdmaSrq *srq);
void rdma_verbs_kick_recv(RdmaQp *qp);
void rdma_verbs_cancel_recvs(VerbsQp *vqp);
void rdma_verbs_kick_srq(RdmaSrq *srq);
void rdma_verbs_recv_completed(VerbsQp *vqp, const struct ibv_wc *wc,
                               RdmaStatus status);
void rdma_verbs_srq_completed(VerbsSrq *vsrq, uint32_t index,
                              const struct ibv_wc *wc, RdmaStatus status);

/* verbs_ah.c */
typedef struct VerbsAh VerbsAh;
typedef enum VerbsAhState {
    VERBS_AH_READY,
    VERBS_AH_PENDING,
    VERBS_AH_UNREACHABLE,
} VerbsAhState;

void rdma_verbs_ah_start(VerbsBackend *verbs);
void rdma_verbs_ah_stop(VerbsBackend *verbs);
/* Returns a reference; or NULL, and the QP waits, if all are in flight. */
VerbsAh *rdma_verbs_ah_get(VerbsQp *vqp, const VerbsGid *source,
                           const RdmaRoute *route);
void rdma_verbs_ah_put(VerbsAh *ah);
/* The QP waits for a handle that is pending. */
VerbsAhState rdma_verbs_ah_use(VerbsAh *ah, VerbsQp *vqp, struct ibv_ah **host);
void rdma_verbs_ah_flush_pd(VerbsPd *vpd);
/* Handles keep their GID's place in the host's table. */
void rdma_verbs_ah_flush_source(VerbsBackend *verbs, const VerbsGid *source);

/* verbs_mad.c */
void rdma_verbs_send_to_mux(VerbsBackend *verbs, uint32_t operation,
                         const RdmaGid *gid);
RdmaStatus rdma_verbs_send_mad(VerbsQp *vqp, const RdmaSendWr *wr);

#endif
