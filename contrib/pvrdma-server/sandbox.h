/*
 * Confining the server, with Landlock and seccomp.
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
    bool has_landlock; /* sandbox_enter sets it */
} Sandbox;

/* Both return NULL, or a message that the caller frees. */
/* Before there is another thread, as Landlock passes only to later ones. */
char *sandbox_enter(Sandbox *sandbox);
/* Once the first VMs have opened their adapters. */
char *sandbox_finish(const Sandbox *sandbox);

#endif
