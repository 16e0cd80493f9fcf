/*
 * Ioeventfds for doorbells that tell the device nothing, so that their exits
 * stay in KVM.
 *
 * The embedded transport finds receives by itself, and an empty poll that only
 * follows a batch of completions moves nothing. A doorbell that is often of
 * these kinds gets an ioeventfd, which no thread waits for. A timer replays the
 * doorbell for the rare cases in which it matters: a QP that is flushing, or a
 * CQ with a backlog.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "pvrdma_pci_ioeventfd.h"
#include "pvrdma_pci_lock.h"

/* Adding an ioeventfd takes as long as some hundred exits. */
#define MAX_IOEVENTFDS 32
#define SCORE_TO_ADD 512
#define SCORE_BITS 8
#define REPLAY_MS 10
#define IDLE_MS 1000
/*
 * An ioeventfd hides whether a poll has become useful, so polls exit again
 * after this long.
 */
#define POLL_RETRY_MS 4000

static const int points[] = {
    [RDMA_DOORBELL_RECEIVES] = 2,     [RDMA_DOORBELL_POLL_DRAINED] = 4,
    [RDMA_DOORBELL_POLL_IDLE] = -1,   [RDMA_DOORBELL_POLL_USEFUL] = -16,
    [RDMA_DOORBELL_POLL_SLEEP] = -16,
};

/* A doorbell's key is its offset and its value, and never 0. */
typedef union Score {
    struct {
        uint64_t key;
        int points;
    };
    uint8_t apart[RDMA_CACHE_LINES_BYTES];
} Score;

typedef struct Ioeventfd {
    uint64_t key; /* 0: the slot is free */
    EventNotifier notifier;
    int64_t since_ms;
    int64_t written_ms;
} Ioeventfd;

struct PvrdmaIoeventfds {
    PvrdmaPci *owner;
    QEMUBH *bh;
    QEMUTimer *timer;
    Ioeventfd slots[MAX_IOEVENTFDS];

    /* Atomic, and only hints. */
    uint64_t candidate;
    Score scores[1 << SCORE_BITS];
};

static hwaddr offset_of(uint64_t key)
{
    return key >> 32;
}

void pvrdma_pci_ioeventfds_score(PvrdmaIoeventfds *ioeventfds, hwaddr offset,
                                 uint32_t value, RdmaDoorbellResult result)
{
    uint64_t key = offset << 32 | value;
    Score *score =
        &ioeventfds->scores[key * 0x9e3779b97f4a7c15ULL >> (64 - SCORE_BITS)];
    int total = points[result] +
                (RDMA_LOAD(score->key) == key ? RDMA_LOAD(score->points) : 0);

    RDMA_SET(score->key, key);
    RDMA_SET(score->points, total < SCORE_TO_ADD ? MAX(total, 0) : 0);
    if (total >= SCORE_TO_ADD) {
        RDMA_STORE(ioeventfds->candidate, key);
        qemu_bh_schedule(ioeventfds->bh);
    }
}

static bool replay(PvrdmaPci *s, uint64_t key)
{
    bool awaited = false;

    if (pvrdma_pci_enter(s)) {
        awaited = pvrdma_doorbell_replay(s->core, offset_of(key), key);
        pvrdma_pci_leave(s);
    }
    return awaited;
}

static void remove_ioeventfd(PvrdmaPci *s, Ioeventfd *slot)
{
    memory_region_del_eventfd(&s->doorbells, offset_of(slot->key),
                              sizeof(uint32_t), true, (uint32_t)slot->key,
                              &slot->notifier);
    event_notifier_cleanup(&slot->notifier);
    replay(s, slot->key);
    slot->key = 0;
}

void pvrdma_pci_ioeventfds_remove_all(PvrdmaIoeventfds *ioeventfds)
{
    for (int i = 0; ioeventfds && i < MAX_IOEVENTFDS; i++) {
        if (ioeventfds->slots[i].key) {
            remove_ioeventfd(ioeventfds->owner, &ioeventfds->slots[i]);
        }
    }
}

static bool is_still_worthwhile(PvrdmaPci *s, Ioeventfd *slot, int64_t now)
{
    if (event_notifier_test_and_clear(&slot->notifier)) {
        slot->written_ms = now;
        if (replay(s, slot->key)) {
            return false;
        }
    }
    return now - slot->written_ms < IDLE_MS &&
           (offset_of(slot->key) % RDMA_PAGE_BYTES != PVRDMA_DOORBELL_CQ ||
            now - slot->since_ms < POLL_RETRY_MS);
}

static void check_ioeventfds(void *opaque)
{
    PvrdmaIoeventfds *ioeventfds = opaque;
    int64_t now = qemu_clock_get_ms(QEMU_CLOCK_VIRTUAL);

    for (Ioeventfd *slot = ioeventfds->slots;
         slot < ioeventfds->slots + MAX_IOEVENTFDS; slot++) {
        if (slot->key && is_still_worthwhile(ioeventfds->owner, slot, now)) {
            timer_mod(ioeventfds->timer, now + REPLAY_MS);
        } else if (slot->key) {
            remove_ioeventfd(ioeventfds->owner, slot);
        }
    }
}

static void add_candidate(void *opaque)
{
    PvrdmaIoeventfds *ioeventfds = opaque;
    PvrdmaPci *s = ioeventfds->owner;
    uint64_t key = RDMA_TAKE(ioeventfds->candidate);
    Ioeventfd *slot = NULL;

    for (int i = 0; i < MAX_IOEVENTFDS; i++) {
        if (ioeventfds->slots[i].key == key) {
            return;
        }
        slot = ioeventfds->slots[i].key ? slot : &ioeventfds->slots[i];
    }
    if (!key || !slot || !runstate_is_running() ||
        event_notifier_init(&slot->notifier, false)) {
        return;
    }
    slot->key = key;
    slot->since_ms = slot->written_ms = qemu_clock_get_ms(QEMU_CLOCK_VIRTUAL);
    memory_region_add_eventfd(&s->doorbells, offset_of(key), sizeof(uint32_t),
                              true, (uint32_t)key, &slot->notifier);
    timer_mod_anticipate(ioeventfds->timer, slot->since_ms + REPLAY_MS);
    pvrdma_pci_lock(s);
    pvrdma_report(s->core, PVRDMA_IOEVENTFD_ADDED, (uint32_t)key);
    pvrdma_pci_unlock(s);
}

PvrdmaIoeventfds *pvrdma_pci_ioeventfds_new(PvrdmaPci *s)
{
    PvrdmaIoeventfds *ioeventfds = g_new0(PvrdmaIoeventfds, 1);

    ioeventfds->owner = s;
    ioeventfds->bh = qemu_bh_new_guarded(add_candidate, ioeventfds,
                                         &DEVICE(s)->mem_reentrancy_guard);
    ioeventfds->timer =
        timer_new_ms(QEMU_CLOCK_VIRTUAL, check_ioeventfds, ioeventfds);
    return ioeventfds;
}

void pvrdma_pci_ioeventfds_free(PvrdmaIoeventfds *ioeventfds)
{
    pvrdma_pci_ioeventfds_remove_all(ioeventfds);
    qemu_bh_delete(ioeventfds->bh);
    timer_free(ioeventfds->timer);
    g_free(ioeventfds);
}
