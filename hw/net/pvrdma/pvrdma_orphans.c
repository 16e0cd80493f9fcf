/*
 * Objects that the guest does not know of.
 *
 * pvrdma_commands.c calls it from jobs, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "pvrdma_orphans.h"

#include "hw/rdma/core/rdma_dma.h"

static uint64_t directory_of(const PvrdmaRequest *request)
{
    switch (request->cmd) {
    case PVRDMA_COMMAND_CREATE_MR:
        return request->create_mr.flags ? 0 : request->create_mr.pdir_dma;
    case PVRDMA_COMMAND_CREATE_CQ:
        return request->create_cq.pdir_dma;
    case PVRDMA_COMMAND_CREATE_SRQ:
        return request->create_srq.pdir_dma;
    case PVRDMA_COMMAND_CREATE_QP:
        return request->create_qp.pdir_dma;
    default:
        return 0;
    }
}

/* Only from plain RAM: an IOMMU would report a read of a freed page. */
static bool read_first_table(const RdmaDevice *dev, uint64_t directory,
                             uint64_t *table)
{
    const uint8_t *ram = rdma_dma_find(dev, directory & ~RDMA_PAGE_MASK);

    if (ram) {
        rdma_copy_out(table, ram, sizeof(*table));
    }
    return ram;
}

void pvrdma_creations_remove(PvrdmaCreations *creations, uint32_t command,
                             uint32_t handle)
{
    for (size_t i = 0; i < PVRDMA_RECENT_CREATIONS; i++) {
        PvrdmaCreation *each = &creations->recent[i];

        if (each->command == command && each->handle == handle) {
            each->directory = 0;
        }
    }
}

void pvrdma_creations_add(PvrdmaCreations *creations, const RdmaDevice *dev,
                          const PvrdmaRequest *request, uint32_t handle)
{
    PvrdmaCreation made = { directory_of(request), 0, request->cmd, handle };

    /* The handle's last owner may have gone with its PD. */
    pvrdma_creations_remove(creations, request->cmd, handle);
    if (made.directory) {
        read_first_table(dev, made.directory, &made.first_table);
        creations->recent[creations->count++ % PVRDMA_RECENT_CREATIONS] = made;
    }
}

static bool has_changed(const RdmaDevice *dev, const PvrdmaCreation *made)
{
    uint64_t table;

    return made->first_table &&
           read_first_table(dev, made->directory, &table) &&
           table != made->first_table;
}

bool pvrdma_creations_take_orphan(PvrdmaCreations *creations,
                                  const RdmaDevice *dev,
                                  const PvrdmaRequest *next,
                                  PvrdmaCreation *orphan)
{
    for (size_t i = 0; i < PVRDMA_RECENT_CREATIONS; i++) {
        PvrdmaCreation *each = &creations->recent[i];

        if (each->directory &&
            (each->directory == directory_of(next) || has_changed(dev, each))) {
            *orphan = *each;
            each->directory = 0;
            return true;
        }
    }
    return false;
}
