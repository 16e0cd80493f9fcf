/*
 * The server: its folder, its switch, its monitor and its VMs.
 *
 * The main thread calls it, except as server.h says.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "monitor.h"
#include "vm.h"

static char *open_folder(Server *server)
{
    struct stat status;

    if (g_mkdir_with_parents(server->path, 0700) ||
        (server->folder =
             open(server->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        fstat(server->folder, &status) || access(server->path, W_OK)) {
        return g_strdup_printf("--dir %s must be a folder that this user can "
                               "write to: %s",
                               server->path, g_strerror(errno));
    }
    if (status.st_mode & S_IWOTH) {
        return g_strdup_printf("anyone could replace the sockets in %s, and be "
                               "handed a guest's RAM: give --dir a folder of "
                               "its own",
                               server->path);
    }
    if (flock(server->folder, LOCK_EX | LOCK_NB)) {
        return g_strdup_printf(
            "another server uses %s: give each its own --dir", server->path);
    }
    return NULL;
}

char *server_path_to(const Server *server, const char *name)
{
    return g_strdup_printf("/proc/self/fd/%d/%s", server->folder, name);
}

Listener *server_listen(Server *server, const char *name,
                        ListenerAccept *accept, void *opaque, char **error)
{
    g_autofree char *path = server_path_to(server, name);
    Listener *listener;
    Address address;

    address_of_path(path, &address);
    listener = listener_new(&address, accept, opaque);
    if (!listener) {
        *error = g_strdup_printf("cannot listen on %s/%s: %s", server->path,
                                 name, g_strerror(errno));
    }
    return listener;
}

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
    server->folder = server->args_writer = -1;
    server->vms = g_ptr_array_new();
    g_mutex_init(&server->vms_lock);
    server->sw = switch_new(follow_switch, server);
    vm_install_signal_handlers();
    *error = open_folder(server);
    if (*error ||
        !(server->capture_listener =
              server_listen(server, "capture", start_capture, server, error)) ||
        !(server->monitor = monitor_new(server, error))) {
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
    g_clear_pointer(&server->capture_listener, listener_free);
    switch_free(server->sw);
    g_ptr_array_unref(server->vms);
    g_mutex_clear(&server->vms_lock);
    if (server->folder >= 0) {
        close(server->folder);
    }
    g_free(server->path);
    g_free(server);
}

Vm *server_find_vm(const Server *server, const char *name)
{
    if (g_str_has_prefix(name, VM_PATH_PREFIX)) {
        name += strlen(VM_PATH_PREFIX);
    }
    for (unsigned i = 0; i < server->vms->len; i++) {
        Vm *vm = server->vms->pdata[i];

        if (g_str_equal(vm->config->name, name)) {
            return vm;
        }
    }
    return NULL;
}

static char *check_room(const Server *server, const VmConfig *config)
{
    if (server->quitting) {
        return g_strdup("the server is ending");
    }
    if (server_find_vm(server, config->name)) {
        return g_strdup_printf("there is a VM called '%s' already",
                               config->name);
    }
    for (unsigned i = 0; i < server->vms->len; i++) {
        const VmConfig *other = ((Vm *)server->vms->pdata[i])->config;

        if (!memcmp(other->mac, config->mac, RDMA_MAC_BYTES)) {
            return g_strdup_printf("'%s' has the MAC %s already: give each VM "
                                   "its own mac=",
                                   other->name,
                                   rdma_mac_text(config->mac).text);
        }
    }
    return server->vms->len == SERVER_MAX_VMS ?
               g_strdup_printf("a server has at most %d VMs: join several with "
                               "fabric= and --uplink",
                               SERVER_MAX_VMS) :
               NULL;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(Vm *const *)a)->config->name,
                  (*(Vm *const *)b)->config->name);
}

char *server_add_vm(Server *server, VmConfig *config)
{
    char *error = check_room(server, config);
    Vm *vm;

    if (error) {
        vm_config_free(config);
        return error;
    }
    vm = vm_new(server, config, &error);
    if (vm) {
        g_mutex_lock(&server->vms_lock);
        g_ptr_array_add(server->vms, vm);
        g_ptr_array_sort(server->vms, compare_names);
        g_mutex_unlock(&server->vms_lock);
        vm_start(vm);
    }
    return error;
}

void server_forget_vm(Server *server, Vm *vm)
{
    g_mutex_lock(&server->vms_lock);
    g_ptr_array_remove(server->vms, vm);
    g_mutex_unlock(&server->vms_lock);
    monitor_announce_removal(server->monitor, vm->config->name);
}

void server_wait_for_copies(Server *server)
{
    g_mutex_lock(&server->vms_lock);
    for (unsigned i = 0; i < server->vms->len; i++) {
        vm_lock(server->vms->pdata[i]);
        vm_unlock(server->vms->pdata[i]);
    }
    g_mutex_unlock(&server->vms_lock);
}
