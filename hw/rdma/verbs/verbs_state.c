/*
 * What all files of the verbs backend share: reporting failures, translating
 * access rights, and releasing a PD.
 *
 * Any thread of the backend calls it, with the device lock unless verbs_state.h
 * says otherwise.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_state.h"

#include <inttypes.h>
#include <sys/resource.h>

#include "hw/rdma/core/rdma_stats.h"

void rdma_verbs_warn(VerbsBackend *verbs, RdmaStat stat, const char *format,
                     ...)
{
    RdmaDevice *dev = verbs->base.dev;
    g_autofree char *message = NULL;
    va_list args;

    va_start(args, format);
    message = g_strdup_vprintf(format, args);
    va_end(args);

    rdma_stats_guest_error(dev, stat, "%s", message);
    rdma_stats_warn(dev, "%s", message);
}

/* Adapters pin their queues as well as the guest's regions. */
char *rdma_verbs_explain(int error)
{
    struct rlimit locked;

    if ((error == ENOMEM || error == EPERM) &&
        !getrlimit(RLIMIT_MEMLOCK, &locked) &&
        locked.rlim_cur != RLIM_INFINITY) {
        return g_strdup_printf("%s; QEMU's locked-memory limit (ulimit -l) is "
                               "%" PRIu64 " KiB, and must cover all that the "
                               "guest registers",
                               g_strerror(error),
                               (uint64_t)locked.rlim_cur / 1024);
    }
    return g_strdup(g_strerror(error));
}

int rdma_verbs_host_error(VerbsBackend *verbs, const char *action, int error)
{
    g_autofree char *reason = NULL;

    /* Providers differ: some return -1 or a negative errno. */
    error = error == -1 ? errno : ABS(error);
    error = error ?: EIO;
    reason = rdma_verbs_explain(error);
    rdma_verbs_warn(verbs, RDMA_STAT_verbs_errors, "%s cannot %s: %s",
                    verbs->port.name, action, reason);
    return error;
}

int rdma_verbs_host_access(const RdmaDevice *dev, uint32_t access)
{
    if (!dev->limits.atomics) {
        access &= ~RDMA_ACCESS_REMOTE_ATOMIC;
    }
    return (access & RDMA_ACCESS_LOCAL_WRITE ? IBV_ACCESS_LOCAL_WRITE : 0) |
           (access & RDMA_ACCESS_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0) |
           (access & RDMA_ACCESS_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0) |
           (access & RDMA_ACCESS_REMOTE_ATOMIC ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static void dealloc_pd(void *vpd)
{
    ibv_dealloc_pd(((VerbsPd *)vpd)->host);
}

void rdma_verbs_release_pd(VerbsPd *vpd)
{
    g_atomic_rc_box_release_full(vpd, dealloc_pd);
}
