/*
 * The vfio-user socket: one QEMU at a time, and a check of each request.
 *
 * libvfio-user gets only the requests that the device needs, whole and of the
 * right size, as it reads some fields before it checks the length. This file
 * handles the requests that map RAM, and QEMU's replies, without libvfio-user.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "vm_connection.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "log.h"
#include "vm_advice.h"
#include "vm_doorbells.h"
#include "vm_lock.h"
#include "vm_pci.h"
#include "vm_ram.h"
#include "vm_rewrites.h"

#define LONGEST_ACCESS sizeof(uint64_t)
#define LONGEST_REQUEST (2U << 20)
#define SHORTAGE_US 100000

typedef struct Request {
    struct vfio_user_header header;
    union {
        struct vfio_user_dma_map map;
        struct {
            uint32_t argsz;
            uint32_t flags;
            uint64_t addr;
            uint64_t size;
        } unmap;
        struct {
            uint32_t argsz;
            uint32_t flags;
            uint32_t index;
            uint32_t start;
        } irqs;
        struct {
            uint64_t offset;
            uint32_t region;
            uint32_t count;
        } access;
        uint8_t bytes[64];
    };
} Request;

static bool is_stopping(Vm *vm)
{
    return __atomic_load_n(&vm->stopping, __ATOMIC_ACQUIRE);
}

static bool is_needed(const Request *request)
{
    size_t len = request->header.msg_size - sizeof(request->header);

    switch (request->header.cmd) {
    case VFIO_USER_DMA_MAP:
        return len == sizeof(request->map);
    case VFIO_USER_DMA_UNMAP:
        return len == sizeof(request->unmap) &&
               !(request->unmap.flags & ~VFIO_DMA_UNMAP_FLAG_ALL);
    case VFIO_USER_DEVICE_GET_INFO:
    case VFIO_USER_DEVICE_GET_IRQ_INFO:
        return len >= sizeof(struct vfio_user_device_info);
    case VFIO_USER_DEVICE_GET_REGION_INFO:
        return len >= sizeof(struct vfio_region_info);
    case VFIO_USER_DEVICE_SET_IRQS:
        return len >= sizeof(struct vfio_irq_set);
    case VFIO_USER_REGION_READ:
    case VFIO_USER_REGION_WRITE:
        return len >= sizeof(request->access) &&
               request->access.count <=
                   (request->access.region == VFU_PCI_DEV_CFG_REGION_IDX ?
                        PCI_CFG_SPACE_SIZE :
                        LONGEST_ACCESS);
    default:
        return request->header.cmd == VFIO_USER_DEVICE_RESET;
    }
}

static bool discard(int fd, size_t bytes)
{
    uint8_t unread[4096];

    for (ssize_t got; bytes; bytes -= got) {
        got = recv(fd, unread, MIN(bytes, sizeof(unread)), 0);
        if (got <= 0) {
            return false;
        }
    }
    return true;
}

/* The reply repeats `len` bytes of the request's body. */
static bool reply(int fd, Request request, int error, size_t len)
{
    if (request.header.flags & VFIO_USER_F_NO_REPLY) {
        return true;
    }
    request.header.msg_size = sizeof(request.header) + len;
    request.header.flags =
        VFIO_USER_F_TYPE_REPLY | (error ? VFIO_USER_F_ERROR : 0);
    request.header.error_no = error;
    return send(fd, &request, request.header.msg_size, 0) ==
           request.header.msg_size;
}

/* A later QEMU may send new requests, and carry on if they are refused. */
static bool refuse(Vm *vm, int fd, const Request *request)
{
    if (!discard(fd, request->header.msg_size)) {
        return false;
    }
    if (request->header.cmd != VFIO_USER_DEVICE_FEATURE) {
        vm_advise(vm, VM_UNKNOWN_REQUEST);
    }
    return reply(fd, *request, ENOTSUP, 0);
}

/* A copy of the first descriptor that comes with the next request, or -1. */
static int peek_file(int fd)
{
    struct vfio_user_header header;
    union {
        struct cmsghdr header;
        uint8_t bytes[CMSG_LEN(sizeof(int))];
    } control = { .bytes = { 0 } };
    struct msghdr message = { .msg_iov =
                                  &(struct iovec){ &header, sizeof(header) },
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = CMSG_LEN(sizeof(int)) };
    int file = -1;

    if (recvmsg(fd, &message, MSG_PEEK | MSG_CMSG_CLOEXEC) > 0 &&
        control.header.cmsg_type == SCM_RIGHTS &&
        control.header.cmsg_len == CMSG_LEN(sizeof(int))) {
        memcpy(&file, CMSG_DATA(&control.header), sizeof(file));
    }
    return file;
}

static bool map_ram(Vm *vm, int fd, const Request *request)
{
    int file = peek_file(fd), error = vm_ram_map(vm, &request->map, &file);

    if (file >= 0) {
        close(file);
    }
    return discard(fd, request->header.msg_size) &&
           reply(fd, *request, error, 0);
}

static bool unmap_ram(Vm *vm, int fd, const Request *request)
{
    int error = 0;

    if (request->unmap.flags & VFIO_DMA_UNMAP_FLAG_ALL) {
        vm_ram_unmap_all(vm);
    } else {
        error = vm_ram_unmap(vm, request->unmap.addr, request->unmap.size);
    }
    return discard(fd, request->header.msg_size) &&
           reply(fd, *request, error, error ? 0 : sizeof(request->unmap));
}

static bool route_vectors(Vm *vm, int fd, const Request *request)
{
    /*
     * Detection raises an interrupt, which on the response's vector the driver
     * would take for a response.
     */
    int eventfd = request->irqs.index == VFU_DEV_MSIX_IRQ &&
                          request->irqs.start != PVRDMA_VECTOR_RESPONSE ?
                      peek_file(fd) :
                      -1;
    bool alive;

    vm_lock_vectors(vm);
    if (eventfd >= 0) {
        vm_rewrites_detect_kvm(vm, eventfd);
        close(eventfd);
    }
    alive = vfu_run_ctx(vm->vfu) >= 0;
    __atomic_fetch_or(&vm->raised_vectors, RDMA_TAKE(vm->unrouted_vectors),
                      __ATOMIC_SEQ_CST);
    vm_unlock_vectors(vm);
    return alive;
}

static bool serve_request(Vm *vm, int fd)
{
    Request request = { 0 };
    ssize_t got = recv(fd, &request, sizeof(request), MSG_PEEK | MSG_DONTWAIT);
    const struct vfio_user_header *header = &request.header;
    uint32_t type = header->flags & VFIO_USER_F_TYPE_MASK;

    if (got < (ssize_t)sizeof(*header) || header->msg_size < sizeof(*header) ||
        header->msg_size > LONGEST_REQUEST) {
        return false;
    }
    if (type == VFIO_USER_F_TYPE_REPLY && header->cmd == VFIO_USER_DMA_WRITE) {
        vm_rewrites_take_reply(vm, header);
        return discard(fd, header->msg_size);
    }
    if (type != VFIO_USER_F_TYPE_COMMAND) {
        return false;
    }
    if (got < header->msg_size || !is_needed(&request)) {
        return refuse(vm, fd, &request);
    }
    switch (header->cmd) {
    case VFIO_USER_DMA_MAP:
        return map_ram(vm, fd, &request);
    case VFIO_USER_DMA_UNMAP:
        return unmap_ram(vm, fd, &request);
    case VFIO_USER_DEVICE_SET_IRQS:
        return route_vectors(vm, fd, &request);
    default:
        return vfu_run_ctx(vm->vfu) >= 0;
    }
}

/* Makes libvfio-user see the end of the stream, unless it has already. */
static void hang_up(Vm *vm, int fd)
{
    uint8_t unread[4096];

    while (vfu_get_poll_fd(vm->vfu) == fd) {
        shutdown(fd, SHUT_RDWR);
        while (recv(fd, unread, sizeof(unread), MSG_DONTWAIT) > 0) {
        }
        vfu_run_ctx(vm->vfu);
    }
}

static void refuse_second_qemu(Vm *vm, int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

    if (fd >= 0) {
        vm_advise(vm, VM_SECOND_QEMU);
        close(fd);
    } else {
        g_usleep(SHORTAGE_US);
    }
}

static void serve_qemu(Vm *vm, int listener)
{
    int fd = vfu_get_poll_fd(vm->vfu);
    bool alive = true;

    while (alive && !is_stopping(vm) && !RDMA_LOAD(vm->ram_lost)) {
        struct pollfd news[] = { { fd, POLLIN, 0 },
                                 { vm->wake, POLLIN, 0 },
                                 { listener, POLLIN, 0 } };

        vm_await_request(vm, news, G_N_ELEMENTS(news));
        if (news[0].revents) {
            alive = serve_request(vm, fd);
        }
        if (news[1].revents) {
            eventfd_read(vm->wake, &(eventfd_t){ 0 });
        }
        if (alive && news[2].revents && !rdma_peer_has_closed(fd)) {
            refuse_second_qemu(vm, listener);
        }
        vm_send_vectors(vm);
        alive = alive && vm_rewrites_send(vm, fd);
    }
    /* QEMU waits out its x-msg-timeout for a request that gets no reply. */
    while (alive) {
        shutdown(fd, SHUT_RD);
        alive = serve_request(vm, fd);
    }
    /* Reset the device while it still has the guest's RAM. */
    vm_pci_reset(vm);
    vm_ram_unmap_all(vm);
    hang_up(vm, fd);
    if (RDMA_TAKE(vm->ram_lost)) {
        log_message(vm->config->name,
                    "a file of its RAM has shrunk or run out of pages, so its "
                    "device is gone until QEMU starts again: use "
                    "memory-backend-memfd, which is sealed");
    }
}

void vm_serve(Vm *vm)
{
    int listener = vfu_get_poll_fd(vm->vfu);

    /* So that a QEMU can follow one that has only just gone. */
    listen(listener, SOMAXCONN);
    while (!is_stopping(vm)) {
        struct pollfd news[] = { { listener, POLLIN, 0 },
                                 { vm->wake, POLLIN, 0 } };

        poll(news, G_N_ELEMENTS(news), -1);
        eventfd_read(vm->wake, &(eventfd_t){ 0 });
        if (!news[0].revents) {
            continue;
        }
        if (vfu_attach_ctx(vm->vfu)) {
            if (errno == EMFILE || errno == ENFILE) {
                g_usleep(SHORTAGE_US);
            }
            continue;
        }
        vm->advice_given = 0;
        vm_rewrites_start(vm);
        RDMA_STORE(vm->qemu_came, true);
        vm_lock_vectors(vm);
        vm->connected = true;
        vm_unlock_vectors(vm);
        serve_qemu(vm, listener);
    }
}
