/*
 * Preloaded into a case's server, to say when its client may start. Polling for
 * the listener would take an emulated node longer than most cases do.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int listen(int fd, int backlog);
int rdma_listen(void *id, int backlog);

static int announce(int error)
{
    if (!error) {
        dprintf(STDERR_FILENO, "[listening]\n");
    }
    return error;
}

int listen(int fd, int backlog)
{
    __typeof__(listen) *real = dlsym(RTLD_NEXT, "listen");

    return announce(real(fd, backlog));
}

int rdma_listen(void *id, int backlog)
{
    __typeof__(rdma_listen) *real = dlsym(RTLD_NEXT, "rdma_listen");

    return announce(real(id, backlog));
}
