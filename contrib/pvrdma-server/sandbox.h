/*
 * Confining the server, with Landlock and seccomp.
 *
 * The main thread calls it, before there is another.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_SANDBOX_H
#define SERVER_SANDBOX_H

#include <glib.h>
#include <stdbool.h>

typedef struct Sandbox {
    GPtrArray *folders; /* where it may list, make and remove sockets */
    bool uses_adapter;
    bool calls_by_tcp;
} Sandbox;

/* Returns NULL, or a message that the caller frees. */
char *sandbox_enter(const Sandbox *sandbox);

#endif
