/*
 * The server: its folder, its switch, its monitor and its VMs.
 *
 * The main thread calls it, unless a function says otherwise.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_H
#define SERVER_H

#include "listener.h"
#include "switch.h"

#define SERVER_MAX_VMS 64

typedef struct Monitor Monitor;
typedef struct Vm Vm;
typedef struct VmConfig VmConfig;

typedef struct Server {
    char *path;
    int folder;
    int args_writer; /* qemu_args_start_writer's socket, or -1 */
    bool logs_guest_errors;
    bool confined;
    bool quitting;
    bool frames_only; /* the switch must see all RDMA */
    Switch *sw;
    Monitor *monitor;
    Listener *capture_listener;

    GMutex vms_lock; /* to change them, or in another thread to read them */
    GPtrArray *vms; /* by name */
} Server;

/* On failure, these set *error to a message that the caller frees. */
Server *server_new(const char *path, char **error);
Listener *server_listen(Server *server, const char *name,
                        ListenerAccept *accept, void *opaque, char **error);
/* Runs the main loop until it is quitting, and its VMs have gone. */
void server_run(Server *server);
/* Once it has run, or if it has no VM. */
void server_free(Server *server);

/* A short path to a file in its folder, which the caller frees. */
char *server_path_to(const Server *server, const char *name);

/* Takes the configuration. Returns NULL, or a message that the caller frees. */
char *server_add_vm(Server *server, VmConfig *config);
/* Takes a name or a QOM path. */
Vm *server_find_vm(const Server *server, const char *name);
/* For a VM that has stopped. */
void server_forget_vm(Server *server, Vm *vm);
/*
 * From any thread that has no device lock. Afterwards no device still copies
 * from a loan that was revoked before.
 */
void server_wait_for_copies(Server *server);

#endif
