/*
 * A path: what all the QPs to one address have in flight, and how long answers
 * take.
 *
 * QPs take turns within the path's window, so a packet never queues for long
 * after its timer has started. The window shrinks when round trips show a
 * queue. A loss without a queue is not congestion, and costs little. On a lossy
 * link all packets count. Elsewhere only READs and atomics do, as a ring bounds
 * the rest.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rc_path.h"

#include "hw/rdma/core/rdma_budget.h"
#include "rc_wake.h"

/* In packets. The largest fits a tap's queue. */
#define SMALLEST_WINDOW 16U
#define FIRST_WINDOW SOFT_MAX_WINDOW
#define LARGEST_WINDOW 768U
#define GROWTH_PER_WINDOW 4
/* Several, so that the loss of one turn's ACK does not stop the path. */
#define TURNS_PER_WINDOW 4
/* Half of the shortest ACK timeout. */
#define TARGET_ROUND_TRIP_NS 8000000
/* A loss is congestion if a queue takes a quarter of the round trip. */
#define QUEUE_SHARE 4

/* Each probe waits four times as long as the one before. */
#define BACKOFF_SHIFT 2
#define FIRST_PROBE_NS 100000000
/* A probe waits for the round trip and a margin, as a VM can lack a CPU. */
#define LONGEST_MARGIN_NS 4000000
#define SHORTEST_MARGIN_NS 50000
#define MARGIN_STEP 4LL
#define MARGIN_RECOVERY_SAMPLES 4096
#define MAX_SILENCE_SHIFT 4
/* After so long a silence, each QP checks for itself on its peer. */
#define DEAD_NS 250000000

struct SoftPath {
    RdmaGid gid;
    uint32_t members;

    RdmaLock lock; /* for the rest */
    uint32_t in_flight;
    uint32_t window; /* also read without the lock */
    uint32_t growth;
    int64_t shrunk_at; /* 0: never, so the window doubles each round trip */
    GQueue waiters;
    SoftSender *called; /* the one waiter that has gone on to its link */

    /* As in RFC 6298. All are 0 until the first sample. */
    int64_t round_trip;
    int64_t deviation;
    int64_t latest_round_trip;
    int64_t shortest_round_trip;
    int64_t margin;

    int64_t answered_at;
    uint32_t silences; /* probes since answered_at; 0: the path is not silent */
    int64_t silent_since;
    int64_t next_probe_at;
    bool dead;

    /* Atomic. */
    int64_t probe_delay;
    bool carries_jumbo_frames;
};

static uint32_t usable_window(const SoftPath *path)
{
    return path->silences ? SMALLEST_WINDOW : path->window;
}

static bool has_room(const SoftPath *path)
{
    return path->in_flight < usable_window(path);
}

static void charge(SoftQp *sqp)
{
    const SoftRequester *req = &sqp->requester;
    SoftFlight *flight = &sqp->flight;
    bool counts = rdma_soft_is_lossy(sqp) || req->pending_rd_atomic;
    uint32_t packets =
        counts && !flight->overdue ? req->next - req->unacked : 0;

    sqp->path->in_flight += packets - flight->charged;
    flight->charged = packets;
    flight->active = req->sender.waiting || flight->has_turn ||
                     (counts && req->unacked != req->unsent);
}

static void call_next_and_unlock(SoftPath *path)
{
    SoftSender *sender = NULL;

    if (!path->called && path->waiters.length &&
        (has_room(path) || path->dead)) {
        sender = path->called = g_queue_pop_head_link(&path->waiters)->data;
    }
    rdma_unlock(&path->lock);
    if (sender) {
        rdma_soft_push(sender->link, &sender->link->request_senders, sender,
                       false);
    }
}

RDMA_APART void rdma_soft_update_path(SoftQp *sqp)
{
    SoftSender *sender = &sqp->requester.sender;
    SoftPath *path = sqp->path;

    rdma_lock(&path->lock);
    charge(sqp);
    /* The path let this sender in, but it had nothing to send after all. */
    if (path->called == sender && !sender->waiting) {
        path->called = NULL;
    }
    call_next_and_unlock(path);
}

/* Each turn ends with an ACK, which takes the sender a system call to read. */
static uint32_t turn_packets(const SoftPath *path, uint32_t qp_window)
{
    return MIN(MAX(SOFT_QUANTUM_PACKETS, qp_window / TURNS_PER_WINDOW),
               usable_window(path) / TURNS_PER_WINDOW);
}

RDMA_APART uint32_t rdma_soft_take_turn(SoftQp *sqp, uint32_t qp_window)
{
    SoftRequester *req = &sqp->requester;
    SoftSender *sender = &req->sender;
    SoftPath *path = sqp->path;
    uint32_t packets = 0;
    bool called;

    rdma_lock(&path->lock);
    charge(sqp);
    called = path->called == sender;
    if (called) {
        path->called = NULL;
    }
    if (sqp->flight.overdue && req->next - req->unacked >= path->window) {
        /* Only other QPs may use an overdue QP's room. An answer wakes it. */
        packets = 0;
    } else if (has_room(path) &&
               (called || (!path->called && !path->waiters.length))) {
        packets = turn_packets(path, qp_window);
    } else if (path->dead) {
        /* The answer, or the timeout, will wake the sender again. */
        packets = req->next == req->unacked;
    } else if (!sender->waiting) {
        sender->waiting = true;
        sender->link = sqp->link;
        sender->queue = &path->waiters;
        sender->node.data = sender;
        (called ? g_queue_push_head_link :
                  g_queue_push_tail_link)(&path->waiters, &sender->node);
        rdma_thread(sqp->qp->dev)->stats[RDMA_STAT_tx_path_full]++;
    }
    rdma_unlock(&path->lock);
    sqp->flight.active = true;
    return packets;
}

/* At most once in a round trip, as one cause shows for that long. */
static void shrink(SoftPath *path, uint32_t window, int64_t now)
{
    if (!path->shrunk_at || now - path->shrunk_at > path->round_trip) {
        RDMA_STORE(path->window, CLAMP(window, SMALLEST_WINDOW, path->window));
        path->shrunk_at = MAX(now, 1);
    }
}

static void grow(SoftPath *path, uint32_t packets)
{
    if (2 * path->in_flight < path->window) {
        return;
    }
    path->growth +=
        packets * (path->shrunk_at ? GROWTH_PER_WINDOW : path->window);
    packets = path->growth / path->window;
    path->growth %= path->window;
    RDMA_STORE(path->window, MIN(path->window + packets, LARGEST_WINDOW));
}

static void set_margin(SoftPath *path, int64_t margin)
{
    path->margin = CLAMP(margin, SHORTEST_MARGIN_NS, LONGEST_MARGIN_NS);
    if (path->round_trip) {
        RDMA_STORE(path->probe_delay,
                   path->round_trip +
                       MAX(path->round_trip, 4 * path->deviation) +
                       path->margin);
    }
}

/*
 * A retransmission's sample can be too short. Taken as the shortest round trip,
 * it would make all later samples look like a queue.
 */
static void take_sample(SoftPath *path, int64_t sample, bool of_repeat,
                        int64_t now)
{
    int64_t shortest = MIN(path->shortest_round_trip ?: INT64_MAX,
                           MAX(sample, of_repeat ? path->round_trip : 0));

    /* Two in a row: one slow answer may be a peer that lacked a CPU. */
    if (MIN(sample, path->latest_round_trip) >
        MAX(TARGET_ROUND_TRIP_NS, shortest + shortest / 4)) {
        shrink(path, MAX(path->window / 4 * 3, FIRST_WINDOW), now);
    }
    path->latest_round_trip = sample;
    path->shortest_round_trip = of_repeat && !path->round_trip ? 0 : shortest;
    if (!path->round_trip) {
        path->round_trip = sample;
        path->deviation = sample / 2;
    }
    sample = MIN(sample, 4 * path->probe_delay);
    path->deviation += (ABS(sample - path->round_trip) - path->deviation) / 4;
    path->round_trip += (sample - path->round_trip) / 8;
    set_margin(path, path->margin + path->margin / MARGIN_RECOVERY_SAMPLES);
}

static bool oldest_is_jumbo(const RdmaQp *qp)
{
    return MIN(qp->oldest_send->data.length, qp->attr.mtu) >
           SOFT_ETHERNET_PAYLOAD;
}

static void path_answered(SoftQp *sqp, uint32_t packets, int64_t now)
{
    SoftFlight *flight = &sqp->flight;
    SoftPath *path = sqp->path;

    if (packets && rdma_soft_is_lossy(sqp) && oldest_is_jumbo(sqp->qp)) {
        RDMA_SET(path->carries_jumbo_frames, true);
    }
    rdma_lock(&path->lock);
    path->answered_at = now;
    path->silences = 0;
    path->dead = false;
    grow(path, packets);
    /* Behind a full queue, the timed packet may be lost every time. */
    if (flight->timed && (sqp->requester.unacked >= flight->timed ||
                          (packets && !path->round_trip))) {
        take_sample(path, MAX(now - flight->timed_at, 1),
                    flight->timed <= flight->repeated_until, now);
        flight->timed = 0;
    }
    charge(sqp);
    call_next_and_unlock(path);
}

/*
 * How far a loss shrinks the window: by half only if round trips show a queue.
 * Senders must agree on this, though each has its own idea of the shortest
 * round trip, so a small queue is enough.
 */
static uint32_t cost_of_loss(const SoftPath *path, uint32_t window)
{
    int64_t queued = path->latest_round_trip - path->shortest_round_trip;

    return QUEUE_SHARE * queued >= path->latest_round_trip ?
               window / 2 :
               1 + window * queued / path->latest_round_trip / 2;
}

RDMA_COLD void rdma_soft_path_lost(SoftQp *sqp, bool timed_out)
{
    SoftPath *path = sqp->path;
    uint32_t window;

    rdma_lock(&path->lock);
    /* The window may have grown to twice what is used. */
    window = MIN(path->window, MAX(path->in_flight, FIRST_WINDOW));
    if (!timed_out) {
        set_margin(path, path->margin / MARGIN_STEP);
    }
    /* One QP's timeout says nothing of a path that still answers others. */
    if (!timed_out || path->silences) {
        shrink(path,
               window - (timed_out ? window / 2 : cost_of_loss(path, window)),
               rdma_timer_now(rdma_soft_timers(sqp)));
    }
    rdma_unlock(&path->lock);
}

uint32_t rdma_soft_read_packets(const SoftQp *sqp)
{
    return MIN(RDMA_LOAD(sqp->path->window) / 2, SOFT_READ_PACKETS);
}

/* While the whole path is silent, one QP probes for all. */
RDMA_COLD bool rdma_soft_path_overdue(SoftQp *sqp)
{
    int64_t now = rdma_timer_now(rdma_soft_timers(sqp));
    SoftPath *path = sqp->path;
    bool may_probe = true;

    rdma_lock(&path->lock);
    if (!path->silences && now - path->answered_at >= path->probe_delay) {
        path->silent_since = path->next_probe_at = now;
        path->silences = 1;
    }
    if (path->silences) {
        path->dead = now - path->silent_since >= DEAD_NS;
        may_probe = now >= path->next_probe_at;
    }
    if (path->silences && may_probe) {
        path->next_probe_at = now + (path->probe_delay << path->silences);
        path->silences = MIN(path->silences + 1, MAX_SILENCE_SHIFT);
    }
    /* The first round trip must not include the wait for a probe. */
    if (may_probe && !path->round_trip) {
        sqp->flight.timed_at = now;
        sqp->flight.repeated_until = sqp->requester.unsent;
    }
    charge(sqp);
    call_next_and_unlock(path);
    return may_probe;
}

RDMA_COLD void rdma_soft_path_probed(SoftQp *sqp, bool needless)
{
    SoftPath *path = sqp->path;

    rdma_lock(&path->lock);
    set_margin(path, needless ? path->margin * MARGIN_STEP * MARGIN_STEP :
                                path->margin / MARGIN_STEP);
    rdma_unlock(&path->lock);
}

void rdma_soft_start_probe_timer(SoftQp *sqp, int64_t now)
{
    SoftFlight *flight = &sqp->flight;

    rdma_timer_start_at(rdma_soft_timers(sqp), &flight->probe,
                        now + (RDMA_LOAD(sqp->path->probe_delay)
                               << BACKOFF_SHIFT * flight->silences));
}

RDMA_APART void rdma_soft_await_answer(SoftQp *sqp)
{
    SoftRequester *req = &sqp->requester;
    SoftFlight *flight = &sqp->flight;
    /* After a timeout, the answer may be to an earlier try. */
    bool may_time = !flight->timed && (!req->retries || req->recovering);
    int64_t now;

    if (!may_time && rdma_timer_is_running(&flight->probe)) {
        return;
    }
    now = rdma_timer_now(rdma_soft_timers(sqp));
    if (may_time) {
        flight->timed = req->next;
        flight->timed_at = now;
    }
    if (!rdma_timer_is_running(&flight->probe)) {
        flight->overdue = false;
        flight->silences =
            req->recovering ? MIN(flight->silences, SOFT_MAX_PROBES) : 0;
        rdma_soft_start_probe_timer(sqp, now);
    }
}

RDMA_APART void rdma_soft_got_answer(SoftQp *sqp, uint32_t packets, int64_t now)
{
    SoftFlight *flight = &sqp->flight;

    flight->overdue = flight->probed = false;
    flight->silences = flight->probes_due = 0;
    path_answered(sqp, packets, now);
    if (flight->charged) {
        rdma_soft_start_probe_timer(sqp, now);
    } else {
        rdma_timer_stop(&flight->probe);
    }
}

RDMA_COLD void rdma_soft_got_stale_answer(SoftQp *sqp)
{
    if (sqp->flight.probes_unanswered && !--sqp->flight.probes_unanswered) {
        rdma_soft_path_probed(sqp, true);
    }
}

void rdma_soft_forget_answers(SoftQp *sqp)
{
    SoftFlight *flight = &sqp->flight;

    flight->probes_due = flight->probes_unanswered = 0;
    flight->probed = false;
    flight->timed = 0;
    flight->repeated_until = sqp->requester.unsent;
    rdma_timer_stop(&flight->probe);
    if (flight->active) {
        rdma_soft_update_path(sqp);
    }
}

bool rdma_soft_path_may_be_too_narrow(const SoftQp *sqp)
{
    return oldest_is_jumbo(sqp->qp) &&
           !RDMA_LOAD(sqp->path->carries_jumbo_frames);
}

void rdma_soft_dequeue(SoftSender *sender)
{
    const SoftQp *sqp = sender->qp->backend;

    if (sqp->path && sender->queue == &sqp->path->waiters) {
        g_queue_unlink(g_steal_pointer(&sender->queue), &sender->node);
    } else if (sender->link) {
        rdma_soft_unlink(sender->link, sender);
    }
    sender->waiting = false;
    sender->link = NULL;
}

void rdma_soft_leave_path(GHashTable *paths, SoftQp *sqp)
{
    SoftSender *sender = &sqp->requester.sender;
    SoftPath *path = sqp->path;

    if (!path) {
        return;
    }
    rdma_soft_dequeue(sender);
    sqp->flight.overdue = true;
    rdma_soft_update_path(sqp);
    sqp->flight.overdue = sqp->flight.active = false;
    sqp->path = NULL;
    if (--path->members == 0) {
        g_hash_table_remove(paths, &path->gid);
        g_free(path);
    }
}

bool rdma_soft_join_path(GHashTable *paths, SoftQp *sqp, const RdmaGid *gid)
{
    SoftPath *path = g_hash_table_lookup(paths, gid);

    if (!path) {
        path = RDMA_NEW(sqp->qp->dev, SoftPath, 1);
        if (!path) {
            return false;
        }
        path->gid = *gid;
        path->window = FIRST_WINDOW;
        path->margin = LONGEST_MARGIN_NS;
        path->probe_delay = FIRST_PROBE_NS;
        g_hash_table_insert(paths, &path->gid, path);
    }
    if (path != sqp->path) {
        bool waiting = sqp->requester.sender.waiting;

        path->members++;
        rdma_soft_leave_path(paths, sqp);
        sqp->path = path;
        if (waiting) {
            rdma_soft_wake(sqp, &sqp->requester.sender, false);
        }
    }
    return true;
}
