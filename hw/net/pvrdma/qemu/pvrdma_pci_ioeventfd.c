/*
 * Muting doorbells that tell the device nothing, so that their exits stay in
 * KVM.
 *
 * The embedded transport finds receives by itself, and an empty poll that only
 * follows a batch of completions moves nothing. A doorbell that is often such
 * gets an ioeventfd, which nothing waits for. A timer replays it, for the rare
 * time that it matters: a QP that is flushing, or a CQ with a backlog.
 *
 * vCPUs keep the scores, with the device lock. The rest runs in the main loop.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "pvrdma_pci_ioeventfd.h"
#include "pvrdma_pci_lock.h"

/* Adding an ioeventfd takes as long as some hundred exits. */
#define MAX_MUTED 32
#define MUTING_SCORE 512
#define SCORE_BITS 8
#define REPLAY_MS 10
#define IDLE_MS 1000
/* Nothing shows when a muted poll has become useful, so it is tried again. */
#define POLL_LEASE_MS 4000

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

typedef struct Muted {
    uint64_t key; /* 0: the slot is free */
    EventNotifier rung;
    int64_t since_ms;
    int64_t rung_ms;
} Muted;

struct PvrdmaMuting {
    PvrdmaPci *owner;
    QEMUBH *bh;
    QEMUTimer *timer;
    Muted muted[MAX_MUTED];

    /* Atomic, and only hints. */
    uint64_t candidate;
    Score scores[1 << SCORE_BITS];
};

static hwaddr offset_of(uint64_t key)
{
    return key >> 32;
}

void pvrdma_pci_muting_note(PvrdmaMuting *muting, hwaddr offset, uint32_t value,
                            RdmaDoorbellResult rung)
{
    uint64_t key = offset << 32 | value;
    Score *score =
        &muting->scores[key * 0x9e3779b97f4a7c15ULL >> (64 - SCORE_BITS)];
    int total = points[rung] +
                (RDMA_LOAD(score->key) == key ? RDMA_LOAD(score->points) : 0);

    RDMA_SET(score->key, key);
    RDMA_SET(score->points, total < MUTING_SCORE ? MAX(total, 0) : 0);
    if (total >= MUTING_SCORE) {
        RDMA_STORE(muting->candidate, key);
        qemu_bh_schedule(muting->bh);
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

static void unmute(PvrdmaPci *s, Muted *muted)
{
    memory_region_del_eventfd(&s->doorbells, offset_of(muted->key),
                              sizeof(uint32_t), true, (uint32_t)muted->key,
                              &muted->rung);
    event_notifier_cleanup(&muted->rung);
    replay(s, muted->key);
    muted->key = 0;
}

void pvrdma_pci_unmute_all(PvrdmaMuting *muting)
{
    for (int i = 0; muting && i < MAX_MUTED; i++) {
        if (muting->muted[i].key) {
            unmute(muting->owner, &muting->muted[i]);
        }
    }
}

static bool stays_muted(PvrdmaPci *s, Muted *muted, int64_t now)
{
    if (event_notifier_test_and_clear(&muted->rung)) {
        muted->rung_ms = now;
        if (replay(s, muted->key)) {
            return false;
        }
    }
    return now - muted->rung_ms < IDLE_MS &&
           (offset_of(muted->key) % RDMA_PAGE_BYTES != PVRDMA_DOORBELL_CQ ||
            now - muted->since_ms < POLL_LEASE_MS);
}

static void look_at_muted(void *opaque)
{
    PvrdmaMuting *muting = opaque;
    int64_t now = qemu_clock_get_ms(QEMU_CLOCK_VIRTUAL);

    for (Muted *muted = muting->muted; muted < muting->muted + MAX_MUTED;
         muted++) {
        if (muted->key && stays_muted(muting->owner, muted, now)) {
            timer_mod(muting->timer, now + REPLAY_MS);
        } else if (muted->key) {
            unmute(muting->owner, muted);
        }
    }
}

static void mute_candidate(void *opaque)
{
    PvrdmaMuting *muting = opaque;
    PvrdmaPci *s = muting->owner;
    uint64_t key = RDMA_TAKE(muting->candidate);
    Muted *slot = NULL;

    for (int i = 0; i < MAX_MUTED; i++) {
        if (muting->muted[i].key == key) {
            return;
        }
        slot = muting->muted[i].key ? slot : &muting->muted[i];
    }
    if (!key || !slot || !runstate_is_running() ||
        event_notifier_init(&slot->rung, false)) {
        return;
    }
    slot->key = key;
    slot->since_ms = slot->rung_ms = qemu_clock_get_ms(QEMU_CLOCK_VIRTUAL);
    memory_region_add_eventfd(&s->doorbells, offset_of(key), sizeof(uint32_t),
                              true, (uint32_t)key, &slot->rung);
    timer_mod_anticipate(muting->timer, slot->since_ms + REPLAY_MS);
    pvrdma_pci_lock(s);
    pvrdma_report(s->core, PVRDMA_DOORBELL_MUTED, (uint32_t)key);
    pvrdma_pci_unlock(s);
}

PvrdmaMuting *pvrdma_pci_muting_new(PvrdmaPci *s)
{
    PvrdmaMuting *muting = g_new0(PvrdmaMuting, 1);

    muting->owner = s;
    muting->bh = qemu_bh_new_guarded(mute_candidate, muting,
                                     &DEVICE(s)->mem_reentrancy_guard);
    muting->timer = timer_new_ms(QEMU_CLOCK_VIRTUAL, look_at_muted, muting);
    return muting;
}

void pvrdma_pci_muting_free(PvrdmaMuting *muting)
{
    pvrdma_pci_unmute_all(muting);
    qemu_bh_delete(muting->bh);
    timer_free(muting->timer);
    g_free(muting);
}
