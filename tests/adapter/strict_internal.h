/*
 * The strict adapter's objects. strict_lock guards them all.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef STRICT_INTERNAL_H
#define STRICT_INTERNAL_H

#include <errno.h>

#include "strict.h"

#define STRICT_MAX_SGE 32

typedef enum StrictScatter {
    STRICT_SCATTER_NEVER,
    STRICT_SCATTER_BY_DEFAULT, /* mlx5dv_create_qp can turn it off */
    STRICT_SCATTER_ALWAYS,
    STRICT_SCATTER_WITH_SRQ, /* whatever was asked for */
} StrictScatter;

typedef struct StrictProfile {
    struct ibv_device device; /* first: it is what callers get */
    struct ibv_device_attr attr;
    int gid_table_length;
    int gids_per_address; /* RoCE v1 takes one too */
    bool is_mlx5;
    StrictScatter scatter;
    bool allocates_windows;
    bool binds_windows;
    bool sends_with_invalidate;
    bool crashes_on_unbound_window; /* when anyone invalidates it */
    uint32_t send_queue_bytes; /* 0: the depth is the only limit */
} StrictProfile;

/* Events that the caller reads from a descriptor, and then acknowledges. */
typedef struct StrictEvents {
    int fd;
    GQueue unread; /* of struct ibv_async_event */
} StrictEvents;

typedef struct StrictContext {
    struct ibv_context base;
    StrictEvents events;
} StrictContext;

typedef struct StrictChannel {
    struct ibv_comp_channel base;
    StrictEvents events;
} StrictChannel;

typedef struct StrictPd {
    struct ibv_pd base;
    unsigned users;
} StrictPd;

typedef struct StrictQp StrictQp;

/* What a key names: a region, or a window on one. */
typedef struct StrictKey StrictKey;
struct StrictKey {
    union {
        struct ibv_mr mr;
        struct ibv_mw mw;
    };
    struct ibv_pd *pd;
    uint32_t key;
    int access;
    uint64_t iova;
    uint64_t length;
    uint8_t *memory; /* at iova; NULL for a window that is not bound */
    size_t mapped_bytes;
    unsigned windows; /* that are bound on this region */
    bool is_window;
    StrictKey *region;
    StrictQp *qp; /* a bound window works only there */
};

typedef struct StrictSgList {
    int count;
    struct ibv_sge sge[STRICT_MAX_SGE];
} StrictSgList;

#define STRICT_SCATTER_BYTES 32

typedef struct StrictCqe {
    struct ibv_wc wc;
    StrictQp *qp;
    uint32_t sends; /* the slots that polling it frees */
    /* Scatter-to-CQE: polling copies these to the list's raw addresses. */
    uint32_t payload_bytes;
    uint8_t payload[STRICT_SCATTER_BYTES];
    StrictSgList list;
} StrictCqe;

typedef struct StrictCq {
    struct ibv_cq base;
    GQueue entries; /* of StrictCqe */
    unsigned users;
    bool armed;
    bool overrun;
} StrictCq;

typedef struct StrictRecv {
    uint64_t id;
    StrictSgList list;
} StrictRecv;

typedef struct StrictSrq {
    struct ibv_srq base;
    struct ibv_srq_attr attr;
    GQueue recvs; /* of StrictRecv */
    unsigned users;
} StrictSrq;

/* A destination, with the MAC that it had when it was resolved. */
typedef struct StrictPath {
    struct ibv_ah_attr attr;
    RdmaGid sgid;
    unsigned mac;
} StrictPath;

typedef struct StrictAh {
    struct ibv_ah base;
    StrictPath path;
} StrictAh;

typedef struct StrictSend {
    struct ibv_send_wr wr;
    StrictSgList list;
    StrictPath path;
    /* Of a bind. Its pointers may be stale by the time that it runs. */
    uint32_t window_key;
    uint32_t region_key;
} StrictSend;

struct StrictQp {
    struct ibv_qp base;
    struct ibv_qp_attr attr;
    struct ibv_qp_cap cap;
    StrictPath path;
    bool scatters;
    bool established;
    GQueue sends; /* of StrictSend, not yet carried out */
    GQueue recvs; /* of StrictRecv */
    uint32_t send_slots; /* taken until a later completion is polled */
    uint32_t unsignalled;
    int64_t give_up_us; /* on the oldest send; 0 unless it is waiting */
};

extern GMutex strict_lock;
extern StrictCounts strict_totals;

/* device.c. With the lock; the first follows a fall in objects or events. */
void strict_total_fell(void);
/* False once the deadline has passed. */
bool strict_wait_for_fall(int64_t deadline_us);

#define STRICT_LOCK_GUARD() \
    g_autoptr(GMutexLocker) locker_ G_GNUC_UNUSED = \
        g_mutex_locker_new(&strict_lock)

#define STRICT_NEW(Type) (strict_totals.objects++, g_new0(Type, 1))

static inline int strict_free(void *object)
{
    strict_totals.objects--;
    strict_total_fell();
    g_free(object);
    return 0;
}

static inline void *strict_refuse(int error)
{
    errno = error;
    return NULL;
}

static inline const StrictProfile *strict_profile(struct ibv_context *context)
{
    return (const StrictProfile *)context->device;
}

/* profiles.c. The last has no name. */
extern StrictProfile strict_profiles[];

/* device.c */
extern StrictConditions strict_conditions;
/* May let go of the lock, as a host waits for ARP. Returns an errno. */
int strict_resolve(struct ibv_context *context, const struct ibv_ah_attr *attr,
                   StrictPath *path);
bool strict_path_arrives(const StrictPath *path);

/* events.c */
void strict_events_open(StrictEvents *events);
void strict_events_close(StrictEvents *events);
void strict_events_add(StrictEvents *events, enum ibv_event_type type,
                       void *object);
/* Drops the object's unread events, and waits until the rest are acked. */
void strict_events_forget(StrictEvents *events, void *object);

static inline StrictEvents *strict_events_of(struct ibv_context *context)
{
    return &((StrictContext *)context)->events;
}

/* memory.c */
struct ibv_mw *strict_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int strict_dealloc_mw(struct ibv_mw *mw);
/* NULL unless the key grants that. A remote access comes through a QP. */
uint8_t *strict_access(struct ibv_pd *pd, const StrictQp *remote,
                       struct ibv_sge range, int access);
bool strict_bind(StrictQp *qp, const StrictSend *send);
bool strict_invalidate(const StrictQp *qp, uint32_t key);
bool strict_has_windows(const StrictQp *qp);

/* cq.c */
int strict_poll_cq(struct ibv_cq *base, int count, struct ibv_wc *wcs);
int strict_req_notify_cq(struct ibv_cq *base, int solicited_only);
void strict_cq_push(struct ibv_cq *base, const StrictCqe *cqe);
void strict_cq_purge(struct ibv_cq *base, const StrictQp *qp);

/* qp.c */
StrictQp *strict_find_qp(uint32_t number);
/* Moves to the error state, and flushes both queues. */
void strict_fail_qp(StrictQp *qp);
int strict_post_send(struct ibv_qp *base, struct ibv_send_wr *wr,
                     struct ibv_send_wr **bad);
int strict_post_recv(struct ibv_qp *base, struct ibv_recv_wr *wr,
                     struct ibv_recv_wr **bad);
int strict_post_srq_recv(struct ibv_srq *base, struct ibv_recv_wr *wr,
                         struct ibv_recv_wr **bad);

/* transport.c */
/* Carries out the QP's sends, until one has to wait for its peer. */
void strict_run(StrictQp *qp);
/* Lets each QP that waits try again. */
void strict_run_waiting(void);
void strict_stop_waiting(StrictQp *qp);
void strict_complete_send(StrictQp *qp, StrictCqe *cqe);

#endif
