/*
 * The same-host link's life cycle.
 *
 * The soft backend calls it: to start with the device lock, and otherwise
 * without.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <fcntl.h>

#include "fabric_internal.h"

static bool open_directory(Fabric *fabric)
{
    return !g_mkdir_with_parents(fabric->path, 0700) &&
           !access(fabric->path, R_OK | W_OK | X_OK) &&
           (fabric->directory =
                open(fabric->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0;
}

Fabric *rdma_fabric_new(const RdmaFabricConfig *config, const FabricOps *ops,
                        void *owner, char **error)
{
    Fabric *fabric = g_new(Fabric, 1);

    *fabric = (Fabric){
        .ops = ops,
        .owner = owner,
        .path = g_strdup(config->directory),
        .copies_once = config->copies_once,
        .in_group = config->in_group,
        .directory = -1,
        .epoll = -1,
        .listener = { -1, rdma_fabric_accept, fabric },
        .reap = { rdma_alarm_open(), rdma_fabric_reap, fabric },
        .retry = { rdma_alarm_open(), rdma_fabric_retry, fabric },
    };
    if (fabric->reap.fd < 0 || fabric->retry.fd < 0) {
        *error = g_strdup_printf("cannot start the same-host link: %s",
                                 g_strerror(errno));
    } else if (fabric->path && !open_directory(fabric)) {
        *error = g_strdup_printf("fabric=%s must be a directory that %s can "
                                 "write to: %s",
                                 fabric->path,
                                 fabric->in_group ? "the server" : "QEMU",
                                 g_strerror(errno));
    } else {
        return fabric;
    }
    rdma_fabric_free(fabric);
    return NULL;
}

void rdma_fabric_start(Fabric *fabric, int epoll)
{
    fabric->epoll = epoll;
    if (!rdma_alarm_watch(epoll, &fabric->reap) ||
        !rdma_alarm_watch(epoll, &fabric->retry)) {
        fabric->ops->join_failed(fabric->owner, fabric->path ?: "this process",
                                 g_strerror(errno));
    }
}

void rdma_fabric_free(Fabric *fabric)
{
    if (!fabric) {
        return;
    }
    rdma_fabric_group_set_member(fabric, NULL);
    rdma_fabric_leave(fabric);
    rdma_epoll_close(fabric->epoll, &fabric->reap);
    rdma_epoll_close(fabric->epoll, &fabric->retry);
    if (fabric->directory >= 0) {
        close(fabric->directory);
    }
    g_free(fabric->path);
    g_free(fabric);
}

void rdma_fabric_reap_soon(Fabric *fabric)
{
    if (fabric) {
        rdma_alarm_set(&fabric->reap, 0);
    }
}
