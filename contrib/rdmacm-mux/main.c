/*
 * rdmacm-mux: its options, start and end.
 *
 * It runs the main loop, and takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <glib-unix.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "hw/rdma/util/rdma_number.h"
#include "hw/rdma/util/rdma_version.h"
#include "mux.h"

#define DEFAULT_PATH "/var/run/rdmacm-mux"
#define DEFAULT_MODE "660"
#define EXIT_USAGE 2

static struct {
    char *device;
    char *port;
    char *path;
    char *interface;
    char *owner;
    char *mode;
    char **allow;
    char **add_addresses;
    gboolean steer;
    gboolean verbose;
    gboolean version;
} options;

static const GOptionEntry option_entries[] = {
    { "device", 'd', 0, G_OPTION_ARG_STRING, &options.device,
      "The RDMA adapter, such as rxe0 (required)", "DEVICE" },
    { "port", 'p', 0, G_OPTION_ARG_STRING, &options.port,
      "Its port (default 1)", "PORT" },
    { "socket", 's', 0, G_OPTION_ARG_FILENAME, &options.path,
      "Listen on PATH-DEVICE-PORT (default " DEFAULT_PATH ")", "PATH" },
    { "interface", 'i', 0, G_OPTION_ARG_STRING, &options.interface,
      "The guests' addresses are on this (default: the adapter's)", "NAME" },
    { "owner", 'o', 0, G_OPTION_ARG_STRING, &options.owner,
      "The socket's owner", "[USER][:GROUP]" },
    { "mode", 'm', 0, G_OPTION_ARG_STRING, &options.mode,
      "The socket's mode (default " DEFAULT_MODE ")", "OCTAL" },
    { "allow", 0, 0, G_OPTION_ARG_STRING_ARRAY, &options.allow,
      "Let clients register only these addresses", "PREFIXES" },
    { "add-addresses", 0, 0, G_OPTION_ARG_STRING_ARRAY, &options.add_addresses,
      "Keep these on the interface while they are registered", "PREFIXES" },
    { "steer", 0, 0, G_OPTION_ARG_NONE, &options.steer,
      "Route their other IPv4 traffic on to the guests", NULL },
    { "verbose", 'v', 0, G_OPTION_ARG_NONE, &options.verbose,
      "Log every message", NULL },
    { "version", 0, 0, G_OPTION_ARG_NONE, &options.version, "Show the version",
      NULL },
    { 0 },
};

typedef struct Daemon {
    GMainLoop *loop;
    MuxRouter router;
    uint64_t port;
    MuxSocket socket;
    RdmaListener *listener;
    GArray *managed;
    bool keep_addresses;
    int status;
} Daemon;

static char *parse_prefixes(GArray *prefixes, const char *option, char **lists)
{
    g_autofree char *error = NULL;

    for (; lists && *lists && !error; lists++) {
        error = rdma_prefixes_parse(prefixes, *lists);
    }
    return error ? g_strdup_printf("%s: %s", option, error) : NULL;
}

static char *parse_socket(Daemon *daemon)
{
    g_autofree char *path = NULL;

    if (rdma_parse_number(options.port ?: "1", &daemon->port) ||
        !daemon->port || daemon->port > UINT8_MAX) {
        return g_strdup_printf("--port=%s is not a whole number from 1 to %d",
                               options.port, UINT8_MAX);
    }
    if (options.path && !*options.path) {
        return g_strdup("--socket is empty: give a path");
    }
    path = g_strdup_printf("%s-%s-%d", options.path ?: DEFAULT_PATH,
                           options.device, (int)daemon->port);
    return mux_socket_parse(&daemon->socket, path, options.owner,
                            options.mode ?: DEFAULT_MODE);
}

static char *parse_options(Daemon *daemon, int argc, char **argv)
{
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_autoptr(GError) error = NULL;

    g_option_context_set_summary(
        context, "Shares an RDMA adapter's connection manager between VMs that "
                 "have the pvrdma\ndevice. Start it before the ib_cm module "
                 "loads; the host's kernel then "
                 "keeps\nits other adapters.");
    g_option_context_set_description(
        context, "PREFIXES is a list such as 192.0.2.0/24+2001:db8::/64. Those "
                 "options may be\nrepeated.\n"
                 "It stays in the foreground. SIGTERM ends it; SIGUSR1 does "
                 "too, but leaves the\naddresses that it added, for a restart "
                 "under running VMs.");
    g_option_context_add_main_entries(context, option_entries, NULL);
    if (!g_option_context_parse(context, &argc, &argv, &error)) {
        return g_strdup(error->message);
    }
    if (options.version) {
        g_print("rdmacm-mux " PVRDMA_VERSION "\n");
        exit(EXIT_SUCCESS);
    }
    if (argc > 1) {
        return g_strdup_printf("unexpected argument '%s'", argv[1]);
    }
    if (!options.device) {
        return g_strdup("name the RDMA adapter with -d");
    }
    if (options.steer && !options.add_addresses) {
        return g_strdup("--steer needs --add-addresses");
    }
    mux_log_set_verbose(options.verbose);
    return parse_socket(daemon) ?:
               parse_prefixes(daemon->router.allowed, "--allow", options.allow) ?:
               parse_prefixes(daemon->managed, "--add-addresses",
                              options.add_addresses);
}

static gboolean quit(void *opaque)
{
    g_main_loop_quit(((Daemon *)opaque)->loop);
    return G_SOURCE_CONTINUE;
}

static gboolean quit_for_restart(void *opaque)
{
    ((Daemon *)opaque)->keep_addresses = true;
    return quit(opaque);
}

static void mad_received(void *opaque, RdmaMuxRecord *record)
{
    Daemon *daemon = opaque;

    if (record) {
        mux_router_deliver(&daemon->router, record);
    } else {
        daemon->status = EXIT_FAILURE;
        quit(daemon);
    }
}

static char *start(Daemon *daemon)
{
    static const RdmaHostPortOptions names = { "-d", "-p", "-i" };
    MuxRouter *router = &daemon->router;
    char *error = rdma_host_port_open(&router->port, options.device,
                                      daemon->port, options.interface, &names);

    error = error ?:
                mux_adapter_open(&router->adapter, &router->port, mad_received,
                                 daemon);
    if (!error && daemon->managed->len) {
        error = mux_addresses_open(&router->addresses, router->port.interface,
                                   daemon->managed, options.steer);
    }
    error = error ?:
                    mux_socket_listen(&daemon->listener, &daemon->socket,
                                      mux_router_add_client, router);
    if (!error) {
        mux_log("listening on %s", rdma_address_path(&daemon->socket.address));
        /* ib_cm may load now, and takes only the other adapters. */
        sd_notify(0, "READY=1");
    }
    return error;
}

static void stop(Daemon *daemon)
{
    MuxRouter *router = &daemon->router;

    g_clear_pointer(&daemon->listener, rdma_listener_free);
    if (router->addresses) {
        mux_addresses_close(g_steal_pointer(&router->addresses),
                            daemon->keep_addresses);
    }
    mux_router_destroy(router);
    g_clear_pointer(&router->adapter, mux_adapter_close);
    rdma_host_port_close(&router->port);
    g_array_unref(daemon->managed);
    g_main_loop_unref(daemon->loop);
}

int main(int argc, char **argv)
{
    Daemon daemon = {
        .loop = g_main_loop_new(NULL, false),
        .managed = g_array_new(false, false, sizeof(RdmaPrefix)),
    };
    g_autofree char *error = NULL;

    mux_router_init(&daemon.router);
    g_unix_signal_add(SIGINT, quit, &daemon);
    g_unix_signal_add(SIGTERM, quit, &daemon);
    g_unix_signal_add(SIGUSR1, quit_for_restart, &daemon);
    if ((error = parse_options(&daemon, argc, argv))) {
        mux_log("%s (see --help)", error);
        daemon.status = EXIT_USAGE;
    } else if ((error = start(&daemon))) {
        mux_log("%s", error);
        daemon.status = EXIT_FAILURE;
        daemon.keep_addresses = true;
    } else {
        g_main_loop_run(daemon.loop);
    }
    stop(&daemon);
    return daemon.status;
}
