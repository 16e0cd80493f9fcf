/*
 * Preloaded into perftest's clients when they run with -R.
 *
 * perftest lets its client go just before its server starts to listen, and the
 * client crashes if it wins that race. This gives the server a head start.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <dlfcn.h>
#include <unistd.h>

#define HEAD_START_US 300000

typedef int Connect(void *id, void *parameters);
Connect rdma_connect;

int rdma_connect(void *id, void *parameters)
{
    Connect *real_connect = (Connect *)dlsym(RTLD_NEXT, "rdma_connect");

    usleep(HEAD_START_US);
    return real_connect(id, parameters);
}
