/*
 * Trapped doorbells, each of which is a round trip on QEMU's socket.
 *
 * A round trip wakes three threads. So the server holds back a reply after
 * which the guest would only ring again, and does not sleep between doorbells.
 * It yields as it spins, since QEMU may need its processor.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "vm_doorbells.h"

#include <sched.h>

#include "vm_lock.h"

#define SPIN_NS 50000
/* Another thread has run. */
#define LONG_YIELD_NS 3000
#define NO_SPIN_NS 2000000
#define POLL_HOLD_NS 100000
/* Enough for a VM on this server to acknowledge. */
#define SEND_HOLD_NS 40000
/* After so many holds in a row that saw no ACK, one send in 32 is held. */
#define VAIN_HOLDS 3
#define SENDS_PER_TRIAL 32

static RdmaDoorbellResult write_doorbell(Vm *vm, uint64_t offset,
                                         uint32_t value, unsigned size)
{
    bool shared = vm_share(vm);
    RdmaDoorbellResult result =
        pvrdma_doorbell_write(vm->pv, offset, value, size);

    vm_unshare(vm, shared);
    vm_send_vectors(vm);
    if (result == RDMA_DOORBELL_POLL_SLEEP) {
        pvrdma_poll_sleep(vm->pv, true);
    }
    return result;
}

static bool is_unanswered(Vm *vm, uint64_t offset, uint32_t value)
{
    bool shared = vm_share(vm);
    bool unanswered = pvrdma_doorbell_is_unanswered(vm->pv, offset, value);

    vm_unshare(vm, shared);
    vm_send_vectors(vm);
    return unanswered;
}

/* Another vCPU's request, or the device's, ends a hold too. */
static bool keep_holding(Vm *vm, int64_t deadline)
{
    struct pollfd others[] = { { vfu_get_poll_fd(vm->vfu), POLLIN, 0 },
                               { vm->wake, POLLIN, 0 } };

    sched_yield();
    return rdma_monotonic_ns() < deadline &&
           !poll(others, G_N_ELEMENTS(others), 0);
}

static void hold_send(Vm *vm, uint64_t offset, uint32_t value)
{
    int64_t deadline = rdma_monotonic_ns() + SEND_HOLD_NS;

    if (++vm->vain_holds > VAIN_HOLDS && vm->vain_holds % SENDS_PER_TRIAL) {
        return;
    }
    while (is_unanswered(vm, offset, value)) {
        if (!keep_holding(vm, deadline)) {
            return;
        }
    }
    vm->vain_holds = 0;
}

static void hold_poll(Vm *vm, uint64_t offset, uint32_t value, unsigned size)
{
    int64_t deadline = rdma_monotonic_ns() + POLL_HOLD_NS;

    while (is_unanswered(vm, offset, value) && keep_holding(vm, deadline) &&
           write_doorbell(vm, offset, value, size) == RDMA_DOORBELL_POLL_IDLE) {
    }
}

void vm_ring(Vm *vm, uint64_t offset, uint32_t value, unsigned size)
{
    RdmaDoorbellResult result = write_doorbell(vm, offset, value, size);
    bool sends = offset % RDMA_PAGE_BYTES == PVRDMA_DOORBELL_QP &&
                 value & PVRDMA_DOORBELL_QP_SEND;

    if (sends) {
        hold_send(vm, offset, value);
    } else if (result == RDMA_DOORBELL_POLL_IDLE ||
               (result == RDMA_DOORBELL_POLL_DRAINED && vm->has_sent)) {
        /* A process that drains a CQ is waiting only if it has just sent. */
        hold_poll(vm, offset, value, size);
    }
    vm->has_sent = sends;
    vm->rang_ns = rdma_monotonic_ns();
}

/* On a processor that QEMU needs too, sleeping is quicker than taking turns. */
void vm_await_request(Vm *vm, struct pollfd *fds, nfds_t count)
{
    int64_t now = rdma_monotonic_ns(), before;

    while (now - vm->rang_ns < SPIN_NS && now >= vm->no_spin_until) {
        if (poll(fds, count, 0)) {
            return;
        }
        before = rdma_monotonic_ns();
        sched_yield();
        now = rdma_monotonic_ns();
        if (now - before > LONG_YIELD_NS) {
            vm->no_spin_until = now + NO_SPIN_NS;
        }
    }
    poll(fds, count, -1);
}
