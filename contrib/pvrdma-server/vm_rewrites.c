/*
 * Writing again through QEMU what may be code, so that TCG drops the
 * translations of what was there before. See rdma_rewrites.h.
 *
 * QEMU does such a write in its main loop, which cannot run while a vCPU waits
 * for the server. So the server never waits for the reply.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "vm_rewrites.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "vm_lock.h"
#include "vm_ram.h"

/* A doorbell waits while a batch is sent. */
#define SPANS_PER_BATCH 64
/* QEMU replies to a failed write even if it was not asked to. */
#define ID_OF_LAST_WRITE 1

void vm_rewrites_start(Vm *vm)
{
    vm->has_kvm = vm->rewriting = false;
    vm_lock(vm);
    pvrdma_set_rewrites(vm->pv, true);
    vm_leave(vm);
}

static bool is_signalled(int eventfd)
{
    return poll(&(struct pollfd){ eventfd, POLLIN, 0 }, 1, 0);
}

/*
 * KVM empties an interrupt's eventfd within the write. Without KVM only QEMU's
 * main loop empties it, and the main loop is blocked until the server replies.
 */
void vm_rewrites_detect_kvm(Vm *vm, int eventfd)
{
    if (vm->has_kvm || is_signalled(eventfd) || eventfd_write(eventfd, 1)) {
        return;
    }
    if (is_signalled(eventfd)) {
        eventfd_read(eventfd, &(eventfd_t){ 0 });
    } else {
        vm->has_kvm = true;
        vm_lock(vm);
        pvrdma_set_rewrites(vm->pv, false);
        vm_unlock(vm);
    }
}

/* One call for each message: QEMU hangs up if a header comes in two parts. */
static bool send_write(int socket, uint64_t addr, void *ram, size_t len,
                       bool last)
{
    struct vfio_user_dma_region_access access = { addr, len };
    struct vfio_user_header header = {
        .msg_id = last ? ID_OF_LAST_WRITE : 0,
        .cmd = VFIO_USER_DMA_WRITE,
        .msg_size = sizeof(header) + sizeof(access) + len,
        .flags = last ? 0 : VFIO_USER_F_NO_REPLY,
    };
    struct iovec parts[] = { { &header, sizeof(header) },
                             { &access, sizeof(access) },
                             { ram, len } };

    return writev(socket, parts, G_N_ELEMENTS(parts)) == header.msg_size;
}

/* What has been unmapped since is left out. */
static bool send_span(const Vm *vm, int socket, RdmaDmaSpan span, bool last)
{
    do {
        size_t part = span.bytes;
        uint8_t *ram = vm_ram_find(vm, span.addr, &part);

        if (!send_write(socket, span.addr, ram, ram ? part : 0,
                        last && part == span.bytes)) {
            return false;
        }
        span.addr += part;
        span.bytes -= part;
    } while (span.bytes);
    return true;
}

bool vm_rewrites_send(Vm *vm, int socket)
{
    RdmaDmaSpan spans[SPANS_PER_BATCH];
    size_t count;

    if (vm->rewriting || RDMA_LOAD(vm->ram_lost) ||
        !RDMA_TAKE(vm->rewrites_due)) {
        return true;
    }
    vm_lock(vm);
    count = pvrdma_next_rewrites(vm->pv, spans, G_N_ELEMENTS(spans));
    vm_leave(vm);
    vm->rewriting = count;
    for (size_t i = 0; i < count; i++) {
        if (!send_span(vm, socket, spans[i], i == count - 1)) {
            return false;
        }
    }
    return true;
}

void vm_rewrites_take_reply(Vm *vm, const struct vfio_user_header *reply)
{
    if (reply->msg_id == ID_OF_LAST_WRITE) {
        vm->rewriting = false;
        RDMA_STORE(vm->rewrites_due, true);
    }
}
