/*
 * The device's properties, and the backend that they ask for.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "pvrdma_properties.h"

#include "hw/rdma/soft/soft_backend.h"

#define MAX_POLL_WAIT_US 1000

static bool names_an_adapters_property(const RdmaVerbsConfig *verbs)
{
    return verbs->interface || verbs->gid_prefixes || verbs->port != 1 ||
           verbs->service_level || verbs->has_mux || verbs->trusts_guest;
}

char *pvrdma_check_properties(const PvrdmaProperties *properties)
{
    if (properties->config.poll_wait_us > MAX_POLL_WAIT_US) {
        return g_strdup_printf("poll-wait-us=%u is out of range: use 0 to %u",
                               properties->config.poll_wait_us,
                               MAX_POLL_WAIT_US);
    }
    if (properties->doorbells && !pvrdma_polls_doorbells(properties) &&
        !g_str_equal(properties->doorbells, "trapped")) {
        return g_strdup_printf("doorbells=%s is unknown: use trapped or polled",
                               properties->doorbells);
    }
    if (properties->verbs.device && properties->fabric) {
        return g_strdup(
            "fabric= does not work with ibdev=: remove one of them");
    }
    if (properties->verbs.device && pvrdma_polls_doorbells(properties)) {
        return g_strdup("doorbells=polled does not work with ibdev=, as the "
                        "adapter would get receives late and lose datagrams: "
                        "use doorbells=trapped");
    }
    if (properties->migration && !pvrdma_reconnects(properties) &&
        !g_str_equal(properties->migration, "refuse")) {
        return g_strdup_printf(
            "migration=%s is unknown: use refuse or reconnect",
            properties->migration);
    }
    if (properties->migration && !properties->verbs.device) {
        return g_strdup("migration= is for a host adapter: without ibdev=, a "
                        "VM migrates with its connections, so remove it");
    }
    if (properties->fabric_copies != 2 &&
        (properties->fabric_copies != 1 || !properties->fabric)) {
        return g_strdup("fabric-copies= is 2, or with fabric=DIR, may be 1");
    }
    if (!properties->verbs.device &&
        names_an_adapters_property(&properties->verbs)) {
        return g_strdup("ibport=, netdev=, gid-prefixes=, service-level=, "
                        "mad-chardev= and trust-guest= are for a host adapter: "
                        "add ibdev=NAME, or remove them");
    }
    return NULL;
}

RdmaBackend *pvrdma_backend_new(const PvrdmaProperties *properties,
                                bool in_group, char **error)
{
    RdmaFabricConfig fabric = { properties->fabric,
                                properties->fabric_copies == 1, in_group };
    RdmaVerbsConfig verbs = properties->verbs;

    verbs.migrates = pvrdma_reconnects(properties);
    return verbs.device ? rdma_verbs_new(&verbs, error) :
                          rdma_soft_new(fabric, error);
}
