/*
 * Stopping the adapter for saved state, and going on when the VM runs again,
 * on this host or another.
 *
 * An adapter's QPs cannot move, so they fail as after a lost link. The guest's
 * addresses leave the host with them, so that no two hosts have one at once.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_migration.h"

#include "hw/rdma/core/rdma_mr.h"
#include "hw/rdma/core/rdma_stats.h"
#include "verbs_cq.h"
#include "verbs_mr.h"
#include "verbs_pin.h"
#include "verbs_port.h"
#include "verbs_qp.h"

/* For the host to add or remove the addresses. */
#define PATIENCE_US G_USEC_PER_SEC
#define LOOK_AGAIN_US 500

static void announce_all(VerbsBackend *verbs, bool bound)
{
    GHashTableIter iter;
    void *value;

    g_hash_table_iter_init(&iter, verbs->gids);
    while (g_hash_table_iter_next(&iter, NULL, &value)) {
        VerbsGid *vgid = value;

        if (!bound) {
            vgid->was_usable =
                vgid->announced && !vgid->mux_refusal && vgid->host_index >= 0;
        }
        rdma_verbs_announce(verbs, vgid, bound);
    }
}

static bool has_answered(VerbsBackend *verbs)
{
    return !verbs->mux || !verbs->mux_answers_due;
}

static gboolean is_awaited(void *key G_GNUC_UNUSED, void *value,
                           void *data G_GNUC_UNUSED)
{
    const VerbsGid *vgid = value;

    return vgid->was_usable && vgid->host_index < 0 && !vgid->mux_refusal;
}

static bool has_addresses(VerbsBackend *verbs)
{
    rdma_verbs_refresh_gids(verbs);
    return has_answered(verbs) &&
           !g_hash_table_find(verbs->gids, is_awaited, NULL);
}

/* The event that tells of a new GID would queue its job behind this one. */
static bool wait_until(VerbsBackend *verbs, bool (*holds)(VerbsBackend *verbs))
{
    int64_t deadline = g_get_monotonic_time() + PATIENCE_US;

    while (!holds(verbs)) {
        if (g_get_monotonic_time() > deadline) {
            return false;
        }
        VERBS_UNLOCKED(verbs, (g_usleep(LOOK_AGAIN_US), 0));
    }
    return true;
}

void rdma_verbs_quiesce(RdmaDevice *dev, void *data G_GNUC_UNUSED)
{
    VerbsBackend *verbs = rdma_verbs_of(dev);
    const RdmaMr *mr;

    if (dev->quiesced) {
        return;
    }
    rdma_verbs_suspend(dev, NULL);
    if (!rdma_verbs_reset_host_qps(dev)) {
        return;
    }
    announce_all(verbs, false);
    if (!wait_until(verbs, has_answered)) {
        rdma_stats_warn(dev, "rdmacm-mux does not answer, so this host may "
                             "keep the guest's addresses until QEMU ends");
    }
    RDMA_TABLE_FOREACH(mr, &dev->mrs) {
        rdma_verbs_mr_note_written(mr);
    }
    rdma_verbs_pin_note_written(verbs);
    dev->quiesced = true;
}

static void warn_if_unusable(void *key, void *value, void *verbs)
{
    if (((VerbsGid *)value)->was_usable) {
        rdma_verbs_source(verbs, key);
    }
}

/* The flushes are later jobs, so the guest's first new attempt can succeed. */
static void claim_addresses(RdmaDevice *dev, void *data G_GNUC_UNUSED)
{
    VerbsBackend *verbs = rdma_verbs_of(dev);

    announce_all(verbs, true);
    wait_until(verbs, has_addresses);
    g_hash_table_foreach(verbs->gids, warn_if_unusable, verbs);
    verbs->claiming = false;
    rdma_verbs_wake_all(&verbs->waiting_for_receivers);
    rdma_verbs_resume(dev, NULL);
    /* No event names a region. This one tells programs to start afresh. */
    if (verbs->lost_remote_keys && dev->active) {
        dev->diag_ops->note(dev, RDMA_FAILURE_OTHER, 0,
                            "the remote keys of older regions are void",
                            "they are from before a migration or loadvm: "
                            "register the memory again");
        dev->guest_ops->raise_event(dev, RDMA_EVENT_DEVICE_FATAL,
                                    RDMA_PORT_NUMBER);
    }
    verbs->lost_remote_keys = false;
}

void rdma_verbs_state_changed(RdmaBackend *backend)
{
    RdmaDevice *dev = backend->dev;

    if (dev->quiesced && !dev->vm_stopped) {
        dev->quiesced = false;
        rdma_verbs_of(dev)->claiming = true;
        rdma_device_control(dev, claim_addresses, NULL);
    }
}
