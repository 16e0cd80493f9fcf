/*
 * The write that leaves the guest.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "provider.h"

void ring_doorbell(struct ibv_context *context, unsigned offset, uint32_t value)
{
    /* The device must find what was written before the doorbell. */
    __atomic_thread_fence(__ATOMIC_RELEASE);
    context_of(context)->doorbells[offset / sizeof(value)] = value;
}
