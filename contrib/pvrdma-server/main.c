/*
 * pvrdma-server: the device, for a QEMU that speaks vfio-user. Its command
 * line, and the order in which it starts.
 *
 * It runs in the main thread.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "hw/rdma/util/rdma_version.h"
#include "log.h"
#include "qemu_args.h"
#include "sandbox.h"
#include "server.h"
#include "switch_capture.h"
#include "uplink.h"
#include "vm.h"

#define USAGE_FAILURE 2

typedef struct Arguments {
    char *folder;
    char **vms;
    char **uplinks;
    char *capture;
    gboolean guest_errors;
    gboolean unconfined;
    gboolean version;
} Arguments;

/* Takes the error. */
static char *about(const char *option, const char *value, char *error)
{
    g_autofree char *cause = error;

    return error ? g_strdup_printf("%s %s: %s", option, value, cause) : NULL;
}

static char *parse(int argc, char **argv, Arguments *arguments)
{
    const GOptionEntry entries[] = {
        { "dir", 0, 0, G_OPTION_ARG_FILENAME, &arguments->folder,
          "Make the sockets here", "DIR" },
        { "vm", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &arguments->vms,
          "Serve a VM, whose QEMU takes the arguments in DIR/NAME.args",
          "NAME,mac=MAC[,mtu=N][,PROPERTY=VALUE]" },
        { "uplink", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &arguments->uplinks,
          "Join the switch to a tap or a stream, as QEMU writes them",
          "NETDEV" },
        { "capture", 0, 0, G_OPTION_ARG_FILENAME, &arguments->capture,
          "Write all frames to this pcap file, or - for standard output",
          "FILE" },
        { "guest-errors", 0, 0, G_OPTION_ARG_NONE, &arguments->guest_errors,
          "Log each mistake of a guest's", NULL },
        { "no-sandbox", 0, 0, G_OPTION_ARG_NONE, &arguments->unconfined,
          "Do without Landlock and seccomp", NULL },
        { "version", 0, 0, G_OPTION_ARG_NONE, &arguments->version,
          "Show the version", NULL },
        { 0 },
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_autoptr(GError) error = NULL;

    g_option_context_set_summary(
        context, "The pvrdma device, for any QEMU from 10.1.1.");
    g_option_context_add_main_entries(context, entries, NULL);
    if (!g_option_context_parse(context, &argc, &argv, &error)) {
        return g_strdup(error->message);
    }
    if (arguments->version) {
        g_print("pvrdma-server " PVRDMA_VERSION "\n");
        exit(EXIT_SUCCESS);
    }
    if (argc > 1) {
        return g_strdup_printf("'%s' is not an option: see --help", argv[1]);
    }
    return arguments->folder ? NULL : g_strdup("it needs --dir: see --help");
}

static char *read_vms(char **texts, GQueue *configs, Sandbox *sandbox)
{
    for (char **text = texts; text && *text; text++) {
        char *error;
        VmConfig *config = vm_config_new(options_parse(*text, "id"), &error);

        if (!config) {
            return about("--vm", *text, error);
        }
        g_queue_push_tail(configs, config);
        if (config->props.fabric) {
            g_ptr_array_add(sandbox->folders, config->props.fabric);
        }
        sandbox->uses_adapter |= config->props.verbs.device != NULL;
    }
    return NULL;
}

static char *open_uplinks(Server *server, char **texts, GQueue *uplinks,
                          Sandbox *sandbox)
{
    for (char **text = texts; text && *text; text++) {
        char *error;
        Uplink *uplink = uplink_new(server->sw, *text, &error);

        if (!uplink) {
            return about("--uplink", *text, error);
        }
        g_queue_push_tail(uplinks, uplink);
        sandbox->calls_by_tcp |= uplink_calls_by_tcp(uplink);
    }
    return NULL;
}

/* Does not truncate the file yet: the server may still fail to start. */
static char *open_capture(const char *path, int *fd)
{
    *fd = g_str_equal(path, "-") ?
              fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) :
              open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return *fd < 0 ? about("--capture", path, g_strdup(g_strerror(errno))) :
                     NULL;
}

static char *start_capture(Server *server, const char *path, int fd)
{
    /* EINVAL is for a pipe or a device, which has nothing to empty. */
    if (!g_str_equal(path, "-") && ftruncate(fd, 0) && errno != EINVAL) {
        return about("--capture", path, g_strdup(g_strerror(errno)));
    }
    g_unix_set_fd_nonblocking(fd, true, NULL);
    switch_capture(server->sw, fd, false);
    return NULL;
}

static gboolean signalled(int fd G_GNUC_UNUSED,
                          GIOCondition condition G_GNUC_UNUSED, void *server)
{
    ((Server *)server)->quitting = true;
    return G_SOURCE_REMOVE;
}

/* GLib's own way would start a thread, outside the sandbox. */
static void quit_on_signals(Server *server)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    g_unix_fd_add(signalfd(-1, &signals, SFD_CLOEXEC), G_IO_IN, signalled,
                  server);
}

/* Each pair of VMs has a socket at either end. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static char *start(Server *server, const Arguments *arguments, GQueue *configs,
                   GQueue *uplinks, Sandbox *sandbox)
{
    char *error = open_uplinks(server, arguments->uplinks, uplinks, sandbox);
    int capture = -1;

    if (!error && arguments->capture) {
        error = open_capture(arguments->capture, &capture);
    }
    server->logs_guest_errors = arguments->guest_errors;
    quit_on_signals(server);
    allow_many_descriptors();
    if (!error && !arguments->unconfined) {
        g_ptr_array_add(sandbox->folders, server->path);
        error = sandbox_enter(sandbox);
    }
    while (!error && configs->length) {
        VmConfig *config = g_queue_pop_head(configs);
        g_autofree char *name = g_strdup(config->name);

        error = about("--vm", name, vm_add(server, config));
    }
    if (!error && !arguments->unconfined) {
        error = sandbox_finish(sandbox);
    }
    if (!error && arguments->capture) {
        error = start_capture(server, arguments->capture, capture);
    }
    server->confined = !arguments->unconfined;
    return error;
}

static char *serve(const Arguments *arguments, GQueue *configs,
                   Sandbox *sandbox)
{
    GQueue uplinks = G_QUEUE_INIT;
    char *error;
    int args_writer = qemu_args_start_writer(arguments->folder);
    Server *server;

    if (args_writer < 0) {
        return g_strdup_printf("cannot start a process: %s", g_strerror(errno));
    }
    server = server_new(arguments->folder, &error);
    if (!server) {
        return error;
    }
    server->args_writer = args_writer;
    error = start(server, arguments, configs, &uplinks, sandbox);
    server->quitting = error;
    if (!error) {
        log_message(NULL, "listening in %s", server->path);
        sd_notify(0, "READY=1");
    }
    server_run(server);
    g_queue_clear_full(&uplinks, (GDestroyNotify)uplink_free);
    server_free(server);
    close(args_writer);
    wait(NULL);
    return error;
}

int main(int argc, char **argv)
{
    static Arguments arguments;
    static Sandbox sandbox;
    static GQueue configs;
    g_autofree char *error = NULL;
    int status = USAGE_FAILURE;

    /* The server's sockets are for its own user only. */
    umask(S_IRWXG | S_IRWXO);
    sandbox.folders = g_ptr_array_new();
    error = parse(argc, argv, &arguments) ?:
                read_vms(arguments.vms, &configs, &sandbox);
    if (!error) {
        status = EXIT_FAILURE;
        error = serve(&arguments, &configs, &sandbox);
    }
    if (error) {
        log_message(NULL, "%s", error);
    }
    return error ? status : EXIT_SUCCESS;
}
