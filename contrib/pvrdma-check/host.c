/*
 * The limit on locked memory, and the connection manager's owner.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "check.h"
#include "hw/rdma/verbs/verbs_backend.h"

/* A full pin cache, and as much again for processes' regions and for queues. */
#define ENOUGH_BYTES (2 * RDMA_VERBS_DEFAULT_PIN_CACHE)
#define RAISE_LIMIT \
    "as root, run ulimit -l unlimited before QEMU; or give its unit " \
    "LimitMEMLOCK=infinity, or its user memlock in /etc/security/limits.conf"
#define START_MUX "rdmacm-mux -d %s -p %u --add-addresses PREFIXES"

/*
 * The kernel decides, since a container's root shows CAP_IPC_LOCK and lacks it.
 * No page is touched, so none is locked.
 */
bool may_lock_enough_memory(void)
{
    void *range = mmap(NULL, ENOUGH_BYTES, PROT_READ,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    bool allowed = !mlock2(range, ENOUGH_BYTES, MLOCK_ONFAULT);

    munmap(range, ENOUGH_BYTES);
    return allowed;
}

void check_locked_memory(void)
{
    static const char name[] = "locked-memory";
    struct rlimit limit = { 0 };
    uint64_t kib;

    getrlimit(RLIMIT_MEMLOCK, &limit);
    kib = limit.rlim_cur / 1024;
    if (limit.rlim_cur == RLIM_INFINITY) {
        report_check(name, CHECK_PASSED, "no limit");
        return;
    }
    if (limit.rlim_cur >= ENOUGH_BYTES) {
        report_check(name, CHECK_WARNING,
                     "the limit is %" PRIu64 " KiB, and must cover all that a "
                     "guest registers",
                     kib);
    } else if (may_lock_enough_memory()) {
        report_check(name, CHECK_WARNING,
                     "the limit is %" PRIu64 " KiB, which is too little for a "
                     "QEMU that lacks this user's CAP_IPC_LOCK",
                     kib);
    } else {
        report_check(name, CHECK_FAILED,
                     "the limit is %" PRIu64 " KiB, and a guest needs %llu KiB "
                     "or more",
                     kib, ENOUGH_BYTES / 1024);
    }
    report_fix(RAISE_LIMIT);
}

/* ib_cm has counters on just the ports that it has taken. */
static bool kernel_has_connection_manager(const RdmaHostPort *port)
{
    g_autofree char *counters =
        g_strdup_printf("/sys/class/infiniband/%s/ports/%u/cm_rx_msgs",
                        port->name, port->number);

    return g_file_test(counters, G_FILE_TEST_EXISTS);
}

/* The daemon listens on PATH-DEVICE-PORT, once it has the connection manager.
 */
static char *find_mux_socket(const RdmaHostPort *port)
{
    g_autofree char *ending =
        g_strdup_printf("-%s-%u", port->name, port->number);
    g_autofree char *table = NULL;
    g_auto(GStrv) lines = NULL;

    g_file_get_contents("/proc/net/unix", &table, NULL, NULL);
    lines = g_strsplit(table ?: "", "\n", -1);
    for (char **line = lines; *line; line++) {
        int path_at = 0;

        /* These flags mean that it listens. */
        if (!sscanf(*line, "%*s %*s %*s 00010000 %*s %*s %*s %n", &path_at) &&
            path_at && g_str_has_suffix(*line, ending)) {
            return g_strdup(*line + path_at);
        }
    }
    return NULL;
}

/* To try to take it would need root, and could make a starting daemon fail. */
void check_connection_manager(const RdmaHostPort *port)
{
    static const char name[] = "connection-manager";
    g_autofree char *path = find_mux_socket(port);
    g_autofree char *device = shell_word(port->name);

    if (kernel_has_connection_manager(port)) {
        report_check(name, CHECK_FAILED,
                     "the kernel's ib_cm has it, so guests cannot use rdma_cm");
        report_fix("as root, modprobe -r rdma_ucm rdma_cm ib_cm; modprobe "
                   "ib_umad; start " START_MUX "; then modprobe rdma_ucm. "
                   "rdmacm-mux(8) has that order for each boot",
                   device, port->number);
    } else if (!path) {
        report_check(name, CHECK_FAILED,
                     "no rdmacm-mux listens, so guests cannot use rdma_cm");
        report_fix("as root, modprobe ib_umad, and start " START_MUX, device,
                   port->number);
    } else if (*path == '/' && access(path, W_OK)) {
        report_check(name, CHECK_FAILED, "rdmacm-mux has it, but %s: %s", path,
                     g_strerror(errno));
        report_fix("restart rdmacm-mux, with QEMU's user or group as --owner");
    } else {
        report_check(name, CHECK_PASSED, "rdmacm-mux has it, at %s", path);
    }
}
