/*
 * The register BAR, and interrupts.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <inttypes.h>

#include "hw/rdma/rdma_port.h"
#include "pvrdma_internal.h"
#include "trace.h"

#define NO_REGISTER UINT64_MAX

static void raise_unmasked(Pvrdma *pv)
{
    for (unsigned vector = 0; vector < PVRDMA_VECTOR_COUNT; vector++) {
        if (pv->masked_vectors & ~pv->mask & 1U << vector) {
            pv->masked_vectors &= ~(1U << vector);
            trace_pvrdma_interrupt(vector);
            pv->rdma.host_ops->raise_vector(pv->rdma.host, vector);
        }
    }
}

void pvrdma_interrupt(Pvrdma *pv, unsigned vector)
{
    pv->cause |= 1U << vector;
    pv->masked_vectors |= 1U << vector;
    raise_unmasked(pv);
}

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
        pvrdma_reset(pv);
        error = 0;
    }
    if (error) {
        rdma_stats_guest_error(&pv->rdma, RDMA_STAT_bad_registers,
                               "control value %u is unknown, or the shared "
                               "region is not ready for it",
                               action);
    }
    return error;
}

void pvrdma_register_write(Pvrdma *pv, uint64_t offset, uint32_t value,
                           unsigned size)
{
    switch (size == sizeof(uint32_t) ? offset : NO_REGISTER) {
    case PVRDMA_REGISTER_SHARED_LOW:
        pv->shared_low = value;
        break;
    case PVRDMA_REGISTER_SHARED_HIGH:
        pv->error = pvrdma_load_shared_region(pv, (uint64_t)value << 32 |
                                                      pv->shared_low);
        break;
    case PVRDMA_REGISTER_CONTROL:
        pv->error = control(pv, value);
        break;
    case PVRDMA_REGISTER_REQUEST:
        pv->error = pvrdma_run_command(pv);
        break;
    case PVRDMA_REGISTER_MASK:
        pv->mask = value;
        raise_unmasked(pv);
        break;
    default:
        refuse(pv, "write", offset, size);
        break;
    }
}
