/*
 * Accepting a daemon's connections in GLib's default main context.
 *
 * The main threads of pvrdma-server and rdmacm-mux call it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_LISTENER_H
#define RDMA_LISTENER_H

typedef struct RdmaListener {
    int fd; /* does not block */
    int flags; /* accept4's */
    void (*accepted)(void *opaque, int fd);
    void (*failed)(int error); /* may be NULL */
    void *opaque;
    unsigned source;
} RdmaListener;

void rdma_listener_start(RdmaListener *listener);
/* It need not have started, and fd may be -1. */
void rdma_listener_close(RdmaListener *listener);
/* What a daemon that was killed left behind, and nothing else. */
void rdma_remove_dead_socket(const char *path);

#endif
