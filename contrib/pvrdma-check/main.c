/*
 * pvrdma-check: its options, the adapter, and the order of the checks.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <stdio.h>
#include <stdlib.h>

#include "check.h"
#include "hw/rdma/util/rdma_number.h"
#include "hw/rdma/util/rdma_version.h"
#include "hw/rdma/verbs/verbs_provider.h"

#define EXIT_USAGE 2

static struct {
    char *port;
    char *interface;
    char *tests;
    gboolean trust_guest;
    gboolean json;
    gboolean version;
} options;

static const GOptionEntry option_entries[] = {
    { "port", 'p', 0, G_OPTION_ARG_STRING, &options.port,
      "The adapter's port, as ibport= (default 1)", "PORT" },
    { "interface", 'i', 0, G_OPTION_ARG_STRING, &options.interface,
      "Use its GIDs, as netdev= (default: the adapter's)", "NAME" },
    { "tests", 't', 0, G_OPTION_ARG_STRING, &options.tests,
      "Run only the tests whose names start so, such as /errors", "START" },
    { "trust-guest", 0, 0, G_OPTION_ARG_NONE, &options.trust_guest,
      "Test a provider that we have not read", NULL },
    { "json", 0, 0, G_OPTION_ARG_NONE, &options.json,
      "Print a report in JSON, with every test", NULL },
    { "version", 0, 0, G_OPTION_ARG_NONE, &options.version, "Show the version",
      NULL },
    { 0 },
};

static char *parse_options(CheckTarget *target, int argc, char **argv)
{
    g_autoptr(GOptionContext) context = g_option_context_new("IBDEV");
    g_autoptr(GError) error = NULL;
    uint64_t port;

    g_option_context_set_summary(
        context, "Checks that the pvrdma device can use an RDMA adapter, such "
                 "as mlx5_2, and that\nthe host is set up for it. Run it as "
                 "QEMU's user, with QEMU's limits.");
    g_option_context_set_description(
        context,
        "It needs no VM, sends only to the port's own addresses, and "
        "changes no setting.\nThe exit status is 1 if a check failed.");
    g_option_context_add_main_entries(context, option_entries, NULL);
    if (!g_option_context_parse(context, &argc, &argv, &error)) {
        return g_strdup(error->message);
    }
    if (options.version) {
        g_print("pvrdma-check " PVRDMA_VERSION "\n");
        exit(EXIT_SUCCESS);
    }
    if (argc > 2) {
        return g_strdup_printf("unexpected argument '%s'", argv[2]);
    }
    if (argc < 2) {
        return g_strdup("name the RDMA adapter; 'rdma link' lists them");
    }
    if (rdma_parse_number(options.port ?: "1", &port) || !port ||
        port > UINT8_MAX) {
        return g_strdup_printf("--port=%s is not a whole number from 1 to %d",
                               options.port, UINT8_MAX);
    }
    *target = (CheckTarget){ argv[1], port, options.interface,
                             .tests = options.tests ?: "/" };
    return any_test_starts_with(target->tests) ?
               NULL :
               g_strdup_printf("no test's name starts with '%s': --json lists "
                               "them, such as /transfer/ipv4",
                               target->tests);
}

static void describe_adapter(const RdmaHostPort *port)
{
    g_autofree char *vendor = g_strdup_printf("0x%04x", port->device.vendor_id);

    report_adapter("name", json_object_new_string(port->name));
    report_adapter("port", json_object_new_int(port->number));
    report_adapter("interface", json_object_new_string(port->interface));
    report_adapter("vendor_id", json_object_new_string(vendor));
    report_adapter("vendor_part_id",
                   json_object_new_uint64(port->device.vendor_part_id));
    report_adapter("fw_ver", json_object_new_string(port->device.fw_ver));
}

/* The device's message says what is wrong, and then what to do. */
static bool check_adapter(RdmaHostPort *port, const CheckTarget *target)
{
    static const RdmaHostPortOptions names = { "IBDEV", "--port",
                                               "--interface" };
    g_autofree char *error = rdma_host_port_open(
        port, target->device, target->port, target->interface, &names);

    if (error) {
        const char *mark = strstr(error, "; ") ?: strstr(error, ": ");

        report_check("adapter", CHECK_FAILED, "%.*s",
                     mark ? (int)(mark - error) : 0, error);
        report_fix("%s", mark ? mark + 2 : error);
        return false;
    }
    report_check("adapter", CHECK_PASSED, "port %u of %s is RoCE", port->number,
                 port->name);
    describe_adapter(port);
    return true;
}

/*
 * Trust lets an unread provider write into a child of ours, which does no harm.
 * On Soft-RoCE it would let a peer crash the host, so no option gives it there.
 */
static bool check_provider(const RdmaHostPort *port, CheckTarget *target)
{
    const VerbsProvider *provider = rdma_verbs_provider(port);
    bool unread = provider->scatter == VERBS_SCATTER_UNKNOWN;

    target->soft_roce = provider->invalidation_can_crash_host;
    target->trusts_guest = unread && options.trust_guest;
    if (!unread) {
        report_check("provider", CHECK_PASSED, "we have read its source");
        return true;
    }
    report_check("provider", options.trust_guest ? CHECK_WARNING : CHECK_FAILED,
                 "we have not read its source, so it may let the guest write "
                 "into QEMU");
    report_fix("use another adapter, or accept that with trust-guest=on%s",
               options.trust_guest ? "" : "; --trust-guest then tests it");
    return options.trust_guest;
}

/* Returns whether tests can run. A failure stops no other check. */
static bool check_host(CheckTarget *target)
{
    RdmaHostPort port;
    bool usable = check_adapter(&port, target);

    if (usable) {
        usable &= check_provider(&port, target);
        usable &= check_link(&port);
        usable &= check_mtu(&port);
        usable &= check_gids(&port, target->addresses);
        check_arp(&port);
        check_connection_manager(&port);
    }
    check_locked_memory();
    rdma_host_port_close(&port);
    return usable;
}

int main(int argc, char **argv)
{
    CheckTarget target = { 0 };
    g_autofree char *error = parse_options(&target, argc, argv);
    bool passed;

    if (error) {
        g_printerr("pvrdma-check: %s (see --help)\n", error);
        return EXIT_USAGE;
    }
    report_begin(options.json);
    if (check_host(&target) && check_device(&target)) {
        check_conformance(&target);
    }
    passed = report_end();
    if (fflush(stdout) || ferror(stdout)) {
        g_printerr("pvrdma-check: cannot write the report\n");
        return EXIT_FAILURE;
    }
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
