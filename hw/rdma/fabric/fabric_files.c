/*
 * Shared memory on the same-host link: passing its files, and mapping them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fabric_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

typedef union Control {
    struct cmsghdr header;
    uint8_t bytes[CMSG_SPACE(FABRIC_MAX_FILES * sizeof(int))];
} Control;

G_STATIC_ASSERT(sizeof(Control) == CMSG_LEN(FABRIC_MAX_FILES * sizeof(int)));

size_t rdma_fabric_safe_bytes(int fd)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs system;
    struct stat file;

    return seals >= 0 && seals & F_SEAL_SHRINK && !fstatfs(fd, &system) &&
                   system.f_type == TMPFS_MAGIC && !fstat(fd, &file) ?
               file.st_size :
               0;
}

bool rdma_fabric_send_files(int socket, const void *data, size_t len,
                            const FabricFiles *files)
{
    size_t bytes = files->count * sizeof(int);
    Control control = { .bytes = { 0 } };
    struct msghdr message = {
        .msg_iov = &(struct iovec){ (void *)data, len },
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = CMSG_SPACE(bytes),
    };

    control.header.cmsg_len = CMSG_LEN(bytes);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), files->fds, bytes);
    return sendmsg(socket, &message, MSG_NOSIGNAL) > 0;
}

ssize_t rdma_fabric_receive_files(int socket, void *data, size_t len,
                                  FabricFiles *files)
{
    Control control;
    struct msghdr message = {
        .msg_iov = &(struct iovec){ data, len },
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof(control),
    };
    ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *header = got >= 0 ? CMSG_FIRSTHDR(&message) : NULL;

    files->count = 0;
    if (header && header->cmsg_level == SOL_SOCKET &&
        header->cmsg_type == SCM_RIGHTS) {
        files->count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(files->fds, CMSG_DATA(header), files->count * sizeof(int));
    }
    return got;
}

void rdma_fabric_close_files(FabricFiles *files)
{
    while (files->count) {
        close(files->fds[--files->count]);
    }
}

void *rdma_fabric_map(int fd, size_t bytes, bool write)
{
    void *memory = mmap(NULL, bytes, PROT_READ | (write ? PROT_WRITE : 0),
                        MAP_SHARED, fd, 0);

    if (memory == MAP_FAILED) {
        return NULL;
    }
    /* Another guest's RAM has no place in our core dump. */
    if (!write) {
        madvise(memory, bytes, MADV_DONTDUMP);
    }
    return memory;
}
