/*
 * Memory that the provider shares with the device.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <sys/mman.h>

#include "provider.h"

int buffer_allocate(Buffer *buffer, size_t bytes)
{
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (start == MAP_FAILED) {
        return errno;
    }
    if (ibv_dontfork_range(start, bytes)) {
        munmap(start, bytes);
        return ENOMEM;
    }
    *buffer = (Buffer){ start, bytes };
    return 0;
}

int buffer_allocate_ring(Buffer *buffer, Ring *ring)
{
    int error = buffer_allocate(buffer, PAGE_BYTES + ring_bytes(ring));

    if (!error) {
        ring->state = (PvrdmaRingState *)buffer->start + 1;
        ring->slots = (uint8_t *)buffer->start + PAGE_BYTES;
    }
    return error;
}

void buffer_free(Buffer *buffer)
{
    if (buffer->start) {
        ibv_dofork_range(buffer->start, buffer->bytes);
        munmap(buffer->start, buffer->bytes);
        *buffer = (Buffer){ 0 };
    }
}

int buffer_register(struct ibv_pd *pd, void *start, size_t bytes, int access,
                    struct verbs_mr *region)
{
    struct ib_uverbs_reg_mr_resp response;
    struct ibv_reg_mr command;
    BLOCK_SIGNALS();

    return ibv_cmd_reg_mr(pd, start, bytes, (uintptr_t)start, access, region,
                          &command, sizeof(command), &response,
                          sizeof(response));
}

int buffer_allocate_resized(struct ibv_pd *pd, ResizedRing *resized, Ring *ring)
{
    Buffer *buffer = &resized->buffer;

    return buffer_allocate_ring(buffer, ring) ?:
               buffer_register(pd, buffer->start, buffer->bytes,
                               IBV_ACCESS_LOCAL_WRITE, &resized->region);
}

void buffer_free_resized(ResizedRing *resized)
{
    if (resized->region.ibv_mr.context) {
        ibv_cmd_dereg_mr(&resized->region);
    }
    buffer_free(&resized->buffer);
}
