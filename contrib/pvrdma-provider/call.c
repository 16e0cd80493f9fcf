/*
 * Asking the device for what the kernel driver cannot pass on.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "provider.h"

/*
 * The device runs a call before the kernel's next command, so the provider
 * causes one. A migration between the two loses the doorbell, but not the page.
 */
static int run(Context *context, const PvrdmaCall *shared)
{
    struct ibv_context *verbs = &context->verbs.context;
    uint32_t status = PVRDMA_CALL_PENDING;
    int error = 0;

    for (int tries = 0; tries < 3 && !error && status == PVRDMA_CALL_PENDING;
         tries++) {
        struct ibv_query_port command;
        struct ibv_port_attr port;

        ring_doorbell(verbs, PVRDMA_DOORBELL_CALL,
                      context->call_region.ibv_mr.lkey);
        error = ibv_cmd_query_port(verbs, PORT_NUMBER, &port, &command,
                                   sizeof(command));
        status = __atomic_load_n(&shared->status, __ATOMIC_ACQUIRE);
    }
    return status != PVRDMA_CALL_PENDING ? (int)status : error ?: EIO;
}

int call_device(struct ibv_context *verbs, PvrdmaCall *call)
{
    Context *context = context_of(verbs);
    PvrdmaCall *shared = context->call_page.start;
    int error;
    BLOCK_SIGNALS();

    pthread_mutex_lock(&context->lock);
    /* The last call's doorbell may still be noted, so the status goes last. */
    call->status = 0;
    *shared = *call;
    __atomic_store_n(&shared->status, PVRDMA_CALL_PENDING, __ATOMIC_RELEASE);
    error = run(context, shared);
    call->result = shared->result;
    __atomic_store_n(&shared->status, 0, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&context->lock);
    return error ? errno = error : 0;
}
