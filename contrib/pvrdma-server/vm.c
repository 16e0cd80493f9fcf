/*
 * A VM's life cycle.
 *
 * The main thread calls it. The VM's thread frees the device, as that can wait.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "vm.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "folder.h"
#include "log.h"
#include "monitor.h"
#include "qemu_args.h"
#include "vm_connection.h"
#include "vm_host.h"
#include "vm_lock.h"
#include "vm_net.h"
#include "vm_pci.h"
#include "vm_ram.h"

#define SERVER_MAX_VMS 64
#define INTERRUPTION SIGURG
#define INTERRUPT_MS 50
#define MUX_CHECK_MS 500

static void interrupted(int number G_GNUC_UNUSED)
{
}

static void bus_error(int number, siginfo_t *info, void *context G_GNUC_UNUSED)
{
    int error = errno;

    if (info->si_code <= 0 || !vm_ram_replace(info->si_addr)) {
        sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
        kill(getpid(), number);
    }
    errno = error;
}

void vm_install_signal_handlers(void)
{
    sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
    sigaction(INTERRUPTION, &(struct sigaction){ .sa_handler = interrupted },
              NULL);
    sigaction(SIGBUS,
              &(struct sigaction){ .sa_sigaction = bus_error,
                                   .sa_flags = SA_SIGINFO },
              NULL);
}

static void close_if_open(int fd)
{
    if (fd >= 0) {
        close(fd);
    }
}

static gboolean keep_mux_connected(void *opaque)
{
    Vm *vm = opaque;
    RdmaSocketAddress address;
    bool had_one = vm->mux >= 0;

    if (had_one && !rdma_peer_has_closed(vm->mux)) {
        return G_SOURCE_CONTINUE;
    }
    close_if_open(vm->mux);
    rdma_address_of_path(vm->config->mux_path, &address);
    vm->mux = rdma_address_connect(&address);
    if (had_one || vm->mux >= 0) {
        vm_lock(vm);
        pvrdma_set_mux(vm->pv, fcntl(vm->mux, F_DUPFD_CLOEXEC, 0));
        vm_unlock(vm);
    }
    return G_SOURCE_CONTINUE;
}

static void free_device(Vm *vm)
{
    Pvrdma *pv;

    /* Destroying the context resets the device. */
    g_clear_pointer(&vm->vfu, vfu_destroy_ctx);
    vm_lock(vm);
    pv = g_steal_pointer(&vm->pv);
    if (vm->attached) {
        g_bytes_unref(pvrdma_port_detach(pv, true));
    }
    vm_unlock(vm);
    if (pv) {
        pvrdma_free(pv);
    }
}

static void detach(Vm *vm)
{
    qemu_args_remove(vm->server, vm->config);
    vm_net_destroy(vm);
    g_clear_handle_id(&vm->mux_timer, g_source_remove);
}

static void vm_free(Vm *vm)
{
    void *doorbells = vm->config->props.config.polled_doorbells;

    if (doorbells) {
        munmap(doorbells, PVRDMA_DOORBELL_BAR_BYTES);
    }
    close_if_open(vm->wake);
    close_if_open(vm->spare_file);
    close_if_open(vm->doorbell_file);
    close_if_open(vm->device_socket);
    close_if_open(vm->mux);
    g_array_unref(vm->ram_files);
    g_array_unref(vm->ram_ranges);
    pthread_mutex_destroy(&vm->vectors_lock);
    g_rw_lock_clear(&vm->ram_holders);
    g_mutex_clear(&vm->lock);
    vm_config_free(vm->config);
    g_free(vm);
}

static char *new_device(Vm *vm)
{
    PvrdmaProperties *props = &vm->config->props;
    char *error = NULL;
    RdmaBackend *backend = pvrdma_backend_new(props, true, &error);

    props->config.slow_doorbells = true;
    if (backend) {
        vm_lock(vm);
        vm->pv = pvrdma_new(&props->config, backend, &vm_host_ops, vm, &error);
        vm_unlock(vm);
    } else if (vm->server->confined) {
        g_autofree char *cause = error;

        error =
            g_strdup_printf("%s; a running server can use only a fabric= "
                            "in its folder, or what a --vm named at its start "
                            "(and without Landlock, no ibdev=)",
                            cause);
    }
    return error;
}

static char *listen_for_qemu(Vm *vm)
{
    g_autofree char *name = g_strconcat(vm->config->name, ".rdma", NULL);
    g_autofree char *path = folder_path_to(vm->server, name);

    rdma_remove_dead_socket(path);
    vm->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    vm->vfu = vfu_create_ctx(VFU_TRANS_SOCK, path, LIBVFIO_USER_FLAG_ATTACH_NB,
                             vm, VFU_DEV_TYPE_PCI);
    return vm->wake >= 0 && vm->vfu && vm_pci_init(vm) ?
               NULL :
               g_strdup_printf("cannot listen on %s/%s: %s", vm->server->path,
                               name, g_strerror(errno));
}

static Vm *vm_new(Server *server, VmConfig *config, char **error)
{
    Vm *vm = g_new0(Vm, 1);

    vm->server = server;
    vm->config = config;
    vm->wake = vm->spare_file = vm->doorbell_file = -1;
    vm->device_socket = vm->mux = -1;
    vm->link = (RdmaLinkState){ .mtu = config->mtu,
                                .frames_only = server->frames_only };
    memcpy(vm->link.mac, config->mac, RDMA_MAC_BYTES);
    vm_ram_init(vm);
    g_mutex_init(&vm->lock);
    g_rw_lock_init(&vm->ram_holders);
    vm->vectors_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    *error = listen_for_qemu(vm) ?:
                 new_device(vm)  ?:
                 vm_net_init(vm) ?:
                                   qemu_args_write(server, config);
    if (*error) {
        detach(vm);
        free_device(vm);
        vm_free(vm);
        return NULL;
    }
    if (config->mux_path) {
        keep_mux_connected(vm);
        vm->mux_timer = g_timeout_add(MUX_CHECK_MS, keep_mux_connected, vm);
    } else if (config->props.verbs.device) {
        log_message(config->name,
                    "without mad-chardev=, only programs that do "
                    "not use the RDMA connection manager will work");
    }
    return vm;
}

static gboolean finish(void *opaque)
{
    Vm *vm = opaque;

    g_source_remove(vm->stop_timer);
    g_thread_join(vm->thread);
    g_mutex_lock(&vm->server->vms_lock);
    g_ptr_array_remove(vm->server->vms, vm);
    g_mutex_unlock(&vm->server->vms_lock);
    monitor_announce_removal(vm->server->monitor, vm->config->name);
    vm_free(vm);
    return G_SOURCE_REMOVE;
}

static void *run(void *opaque)
{
    Vm *vm = opaque;

    RDMA_STORE(vm->thread_id, gettid());
    vm_serve(vm);
    RDMA_STORE(vm->thread_id, 0);
    free_device(vm);
    g_idle_add_full(G_PRIORITY_DEFAULT, finish, vm, NULL);
    return NULL;
}

Vm *vm_find(const Server *server, const char *name)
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
    if (vm_find(server, config->name)) {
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

char *vm_add(Server *server, VmConfig *config)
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
        vm->thread = g_thread_new("pvrdma-vfio", run, vm);
    }
    return error;
}

/* Either thread may be blocked on a QEMU that has stopped reading. */
static gboolean interrupt_threads(void *opaque)
{
    Vm *vm = opaque;
    const pid_t threads[] = { RDMA_LOAD(vm->thread_id),
                              RDMA_LOAD(vm->vector_sender) };

    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++) {
        if (threads[i]) {
            tgkill(getpid(), threads[i], INTERRUPTION);
        }
    }
    return G_SOURCE_CONTINUE;
}

void vm_remove(Vm *vm)
{
    if (!vm->stop_timer) {
        detach(vm);
        vm->stop_timer = g_timeout_add(INTERRUPT_MS, interrupt_threads, vm);
        __atomic_store_n(&vm->stopping, true, __ATOMIC_RELEASE);
        vm_wake(vm);
    }
}
