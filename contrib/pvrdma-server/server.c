/*
 * The server: starting and ending its folder, switch, monitor and VMs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "server.h"

#include "folder.h"
#include "monitor_commands.h"
#include "switch_capture.h"
#include "vm.h"
#include "vm_net.h"

static void follow_switch(void *opaque, bool watched)
{
    Server *server = opaque;

    server->frames_only = watched;
    for (unsigned i = 0; i < server->vms->len; i++) {
        vm_net_follow_switch(server->vms->pdata[i]);
    }
}

static void start_capture(void *opaque, int fd)
{
    switch_capture(((Server *)opaque)->sw, fd, true);
}

Server *server_new(const char *path, char **error)
{
    Server *server = g_new0(Server, 1);

    server->path = g_strdup(path);
    server->folder = -1;
    server->vms = g_ptr_array_new();
    g_mutex_init(&server->vms_lock);
    server->sw = switch_new(follow_switch, server);
    vm_install_signal_handlers();
    *error = folder_open(server);
    if (*error ||
        !(server->capture_listener =
              folder_listen(server, "capture", start_capture, server, error)) ||
        !(server->monitor = monitor_new(server, monitor_run, error))) {
        g_clear_pointer(&server, server_free);
    }
    return server;
}

void server_run(Server *server)
{
    while (!server->quitting) {
        g_main_context_iteration(NULL, true);
    }
    for (unsigned i = 0; i < server->vms->len; i++) {
        vm_remove(server->vms->pdata[i]);
    }
    /* Each VM's last events are sent too. */
    while (server->vms->len) {
        g_main_context_iteration(NULL, true);
    }
}

void server_free(Server *server)
{
    g_clear_pointer(&server->monitor, monitor_free);
    g_clear_pointer(&server->capture_listener, rdma_listener_free);
    switch_free(server->sw);
    g_ptr_array_unref(server->vms);
    g_mutex_clear(&server->vms_lock);
    if (server->folder >= 0) {
        close(server->folder);
    }
    g_free(server->path);
    g_free(server);
}
