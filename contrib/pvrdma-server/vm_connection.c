/*
 * The vfio-user socket: one QEMU at a time, and a look at each of its requests.
 *
 * libvfio-user gets only the requests that the device needs, whole and of the
 * right size, as it reads some fields before it checks the length.
 *
 * It runs in the VM's thread, without the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "log.h"
#include "vm.h"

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
        } any;
        struct {
            uint64_t offset;
            uint32_t region;
            uint32_t count;
        } access;
        uint8_t bytes[64];
    };
} Request;

void vm_advise(Vm *vm, VmAdvice advice)
{
    static const char *const texts[] = {
        [VM_UNSHARED_RAM] =
            "its RAM is not shared, so the device cannot work: give QEMU "
            "-object "
            "memory-backend-memfd,id=ram,size=SIZE,share=on -machine "
            "memory-backend=ram",
        [VM_TOO_MANY_MAPPINGS] = "its RAM is in too many pieces: remove the "
                                 "virtual IOMMU, or put the "
                                 "device on a bus with bypass_iommu=on",
        [VM_NO_DRIVER] = "its guest uses a device that it has not set up here. "
                         "QEMU loses the "
                         "device in a migration, a snapshot or a sleep: reboot "
                         "the guest, or "
                         "reload vmw_pvrdma in it",
        [VM_SECOND_QEMU] = "a second QEMU is refused: give each its own --vm. "
                           "The device cannot "
                           "migrate",
        [VM_UNKNOWN_REQUEST] =
            "a request that the device does not need is refused",
    };

    if (!(vm->advice_given & 1U << advice)) {
        vm->advice_given |= 1U << advice;
        log_message(vm->config->name, "%s", texts[advice]);
    }
}

static bool is_stopping(Vm *vm)
{
    return __atomic_load_n(&vm->stopping, __ATOMIC_ACQUIRE);
}

static bool is_needed(const Request *request)
{
    size_t len = request->header.msg_size - sizeof(request->header);

    switch (request->header.cmd) {
    case VFIO_USER_DMA_MAP:
        return len == sizeof(request->map) && request->map.size &&
               request->map.size <= UINT64_MAX - request->map.addr;
    case VFIO_USER_DMA_UNMAP:
        return len == sizeof(struct vfio_user_dma_unmap) &&
               !(request->any.flags & ~VFIO_DMA_UNMAP_FLAG_ALL);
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

/* A later QEMU may ask for more, and do without. */
static bool refuse(Vm *vm, int fd, struct vfio_user_header header)
{
    bool is_probe = header.cmd == VFIO_USER_DEVICE_FEATURE;
    uint8_t unread[4096];
    ssize_t got;

    for (size_t left = header.msg_size; left; left -= got) {
        got = recv(fd, unread, MIN(left, sizeof(unread)), 0);
        if (got <= 0) {
            return false;
        }
    }
    if (!is_probe) {
        vm_advise(vm, VM_UNKNOWN_REQUEST);
    }
    if (header.flags & VFIO_USER_F_NO_REPLY) {
        return true;
    }
    header.msg_size = sizeof(header);
    header.flags = VFIO_USER_F_TYPE_REPLY | VFIO_USER_F_ERROR;
    header.error_no = ENOTSUP;
    return send(fd, &header, sizeof(header), 0) == sizeof(header);
}

/* libvfio-user keeps its own copy to itself, and peers need the file. */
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

static bool run_request(Vm *vm, int fd, const Request *request)
{
    bool routes = request->header.cmd == VFIO_USER_DEVICE_SET_IRQS, alive;

    if (request->header.cmd == VFIO_USER_DMA_MAP) {
        vm->offered_file = peek_file(fd);
        vm->offered_offset = request->map.offset;
    }
    if (routes) {
        vm_lock_vectors(vm);
    }
    alive = vfu_run_ctx(vm->vfu) >= 0;
    if (routes) {
        __atomic_fetch_or(&vm->raised_vectors, RDMA_TAKE(vm->unrouted_vectors),
                          __ATOMIC_SEQ_CST);
        vm_unlock_vectors(vm);
    }
    if (vm->offered_file >= 0) {
        close(vm->offered_file);
        vm->offered_file = -1;
    }
    return alive;
}

static bool serve_request(Vm *vm, int fd)
{
    Request request = { 0 };
    ssize_t got = recv(fd, &request, sizeof(request), MSG_PEEK | MSG_DONTWAIT);
    const struct vfio_user_header *header = &request.header;

    if (got < (ssize_t)sizeof(*header) || header->msg_size < sizeof(*header) ||
        header->msg_size > LONGEST_REQUEST ||
        (header->flags & VFIO_USER_F_TYPE_MASK) != VFIO_USER_F_TYPE_COMMAND) {
        return false;
    }
    return got >= header->msg_size && is_needed(&request) ?
               run_request(vm, fd, &request) :
               refuse(vm, fd, *header);
}

/* Has libvfio-user find the end of the stream, unless it has already. */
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

        poll(news, G_N_ELEMENTS(news), -1);
        if (news[0].revents) {
            alive = serve_request(vm, fd);
        }
        if (news[1].revents) {
            eventfd_read(vm->wake, &(eventfd_t){ 0 });
        }
        if (alive && news[2].revents && !socket_has_ended(fd)) {
            refuse_second_qemu(vm, listener);
        }
        vm_send_vectors(vm);
    }
    /* While it still has its RAM. */
    vm_pci_reset(vm);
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
        RDMA_STORE(vm->qemu_came, true);
        vm_lock_vectors(vm);
        vm->connected = true;
        vm_unlock_vectors(vm);
        serve_qemu(vm, listener);
    }
}
