/*
 * The registers, and the jobs that writing them starts.
 *
 * The host calls it for each access to the register BAR, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <inttypes.h>

#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/core/entry/rdma_send_doorbell.h"
#include "hw/rdma/core/rdma_stats.h"
#include "pvrdma_commands.h"
#include "pvrdma_device.h"
#include "pvrdma_events.h"
#include "pvrdma_polled.h"

#define NO_REGISTER UINT64_MAX
/* Enough for all but a registration of gigabytes, or a peer that is down. */
#define RESPONSE_PATIENCE_NS 100000000
#define RESPONSE_POLL_US 20

static void refuse(Pvrdma *pv, const char *access, uint64_t offset,
                   unsigned size)
{
    rdma_stats_guest_error(&pv->rdma, RDMA_STAT_bad_registers,
                           "bad %u-byte register %s at 0x%" PRIx64, size,
                           access, offset);
}

static uint32_t mac_bytes(Pvrdma *pv, size_t first, size_t count)
{
    RdmaLinkState link = rdma_port_link(&pv->rdma);
    uint32_t value = 0;

    memcpy(&value, link.mac + first, count);
    return value;
}

uint32_t pvrdma_register_read(Pvrdma *pv, uint64_t offset, unsigned size)
{
    uint32_t cause = pv->cause;

    switch (size == sizeof(uint32_t) ? offset : NO_REGISTER) {
    case PVRDMA_REGISTER_VERSION:
        return PVRDMA_ABI_VERSION;
    case PVRDMA_REGISTER_ERROR:
        return pv->error;
    case PVRDMA_REGISTER_CAUSE:
        pv->cause = 0;
        return cause;
    case PVRDMA_REGISTER_MASK:
        return pv->mask;
    case PVRDMA_REGISTER_MAC_LOW:
        return mac_bytes(pv, 0, 4);
    case PVRDMA_REGISTER_MAC_HIGH:
        return mac_bytes(pv, 4, 2);
    default:
        refuse(pv, "read", offset, size);
        return 0;
    }
}

static int control(Pvrdma *pv, uint32_t action)
{
    int error = EINVAL;

    if (action == PVRDMA_CONTROL_ACTIVATE) {
        error = pvrdma_activate(pv);
    } else if (action == PVRDMA_CONTROL_UNQUIESCE && pv->rdma.active) {
        error = 0;
    } else if (action == PVRDMA_CONTROL_RESET) {
        pvrdma_reset_now(pv);
        error = 0;
    }
    RDMA_BACKEND_CALL(&pv->rdma, state_changed, pv->rdma.backend);
    if (error) {
        rdma_stats_guest_error(&pv->rdma, RDMA_STAT_bad_registers,
                               "control value %u is unknown, or the shared "
                               "region is not ready for it",
                               action);
    }
    return error;
}

/* A write to a register that sets the device to work. */
typedef struct Job {
    uint32_t serial;
    uint32_t offset;
    uint64_t value;
    bool late; /* the guest does not wait in the write */
    PvrdmaRequest request;
} Job;

static int run_command(Pvrdma *pv, const Job *job)
{
    PvrdmaResponse response;
    int error = pvrdma_run_command(pv, &job->request, &response);
    /* A signal can make the guest give up, and go on to its next command. */
    bool awaited = job->serial == pv->latest_job;
    int outcome = awaited ? pvrdma_respond(pv, &job->request, &response, error,
                                           job->late) :
                            error;

    if (!error && (outcome || !awaited)) {
        pvrdma_undo_command(pv, &job->request, &response);
    }
    return outcome;
}

static void run_job(RdmaDevice *dev, void *data)
{
    Pvrdma *pv = pvrdma_from_rdma(dev);
    g_autofree Job *job = data;
    int error;

    if (job->offset == PVRDMA_REGISTER_SHARED_HIGH) {
        error = pvrdma_load_shared_region(pv, job->value);
    } else if (job->offset == PVRDMA_REGISTER_CONTROL) {
        error = control(pv, job->value);
    } else {
        error = run_command(pv, job);
        pvrdma_polled_follow_objects(pv);
    }
    if (!job->late) {
        pv->error = error;
    }
    pv->jobs--;
}

/* Only one job can be late, so the queue has at most one more than vCPUs. */
static bool start_job(Pvrdma *pv, uint32_t offset, uint64_t value)
{
    Job job = { .offset = offset, .value = value };

    if (offset == PVRDMA_REGISTER_REQUEST) {
        RDMA_STORE(pv->response, PVRDMA_RESPONSE_NONE);
        pvrdma_polled_catch_up(pv);
        rdma_streams_end_all(&pv->rdma);
        pv->error = pvrdma_read_command(pv, &job.request);
        if (pv->error) {
            return false;
        }
        job.late = pv->rdma.backend->ops->queue_job && !pv->jobs &&
                   pvrdma_detach_command(pv, &job.request);
        if (job.late) {
            RDMA_STORE(pv->response, PVRDMA_RESPONSE_LATE);
        }
    }
    /* The guest unquiesces without its command lock, beside a command. */
    if (offset != PVRDMA_REGISTER_CONTROL ||
        value != PVRDMA_CONTROL_UNQUIESCE) {
        job.serial = ++pv->latest_job;
    }
    pv->jobs++;
    return rdma_device_control(&pv->rdma, run_job,
                               g_memdup2(&job, sizeof(job))) &&
           !job.late;
}

bool pvrdma_await_response(Pvrdma *pv)
{
    int64_t deadline = rdma_monotonic_ns() + RESPONSE_PATIENCE_NS;

    while (RDMA_LOAD(pv->response) == PVRDMA_RESPONSE_LATE &&
           rdma_monotonic_ns() < deadline) {
        g_usleep(RESPONSE_POLL_US);
    }
    return RDMA_LOAD(pv->response) == PVRDMA_RESPONSE_SENT;
}

bool pvrdma_reset(Pvrdma *pv)
{
    return start_job(pv, PVRDMA_REGISTER_CONTROL, PVRDMA_CONTROL_RESET);
}

bool pvrdma_register_write(Pvrdma *pv, uint64_t offset, uint32_t value,
                           unsigned size)
{
    switch (size == sizeof(uint32_t) ? offset : NO_REGISTER) {
    case PVRDMA_REGISTER_SHARED_LOW:
        pv->shared_low = value;
        return false;
    case PVRDMA_REGISTER_SHARED_HIGH:
        return start_job(pv, offset, (uint64_t)value << 32 | pv->shared_low);
    case PVRDMA_REGISTER_CONTROL:
    case PVRDMA_REGISTER_REQUEST:
        return start_job(pv, offset, value);
    case PVRDMA_REGISTER_MASK:
        pv->mask = value;
        pvrdma_raise_unmasked(pv);
        return false;
    default:
        refuse(pv, "write", offset, size);
        return false;
    }
}
