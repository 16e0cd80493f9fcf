/*
 * What --vm and QMP's device_add take.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "vm_config.h"

#include "hw/rdma/util/rdma_listener.h"

#define LOWEST_MTU 576
#define HIGHEST_MTU 9000
#define DEFAULT_MTU 1500
#define DEFAULT_SLOT 0x10

/* As in -device pvrdma: the slot in hex, and function 1. */
static uint8_t take_slot(Options *options)
{
    g_autofree char *addr = options_text(options, "addr");

    if (addr &&
        !g_regex_match_simple("^(0x)?0*([1-9a-f]|1[0-9a-f])(\\.1)?\\z", addr,
                              G_REGEX_RAW | G_REGEX_CASELESS, 0)) {
        options_refuse(options, "addr= is a PCI slot in hex, from 1 to 1f, and "
                                "function 1, such as addr=14.1");
    }
    return addr ? g_ascii_strtoull(addr, NULL, 16) : DEFAULT_SLOT;
}

static void take_adapter(VmConfig *config, Options *options)
{
    RdmaVerbsConfig *verbs = &config->props.verbs;

    verbs->device = options_text(options, "ibdev");
    verbs->port = options_integer(options, "ibport", 1, UINT8_MAX);
    verbs->interface = options_text(options, "netdev");
    verbs->gid_prefixes = options_text(options, "gid-prefixes");
    verbs->service_level =
        options_integer(options, "service-level", 0, UINT8_MAX);
    verbs->pin_cache_bytes =
        options_size(options, "pin-cache-size", RDMA_VERBS_DEFAULT_PIN_CACHE);
    verbs->trusts_guest = options_flag(options, "trust-guest");
    config->props.migration = options_text(options, "migration");
    if (pvrdma_reconnects(&config->props)) {
        options_refuse(options, "migration=reconnect needs qemu-pvrdma: a "
                                "stock QEMU cannot migrate the device");
    }
    config->mux_path = options_text(options, "mad-chardev");
    verbs->has_mux = config->mux_path;
    if (config->mux_path &&
        (!strchr(config->mux_path, '/') ||
         !rdma_address_of_path(config->mux_path, &(RdmaSocketAddress){ 0 }))) {
        options_refuse(options, "here mad-chardev= is the path of rdmacm-mux's "
                                "socket, such as /var/run/rdmacm-mux-mlx5_0-1");
    }
}

/* Each property has the type that pvrdma_pci.c gives it in QEMU. */
static void take_properties(PvrdmaProperties *props, Options *options)
{
    PvrdmaConfig *config = &props->config;

    props->doorbells = options_text(options, "doorbells");
    props->fabric = options_text(options, "fabric");
    props->fabric_copies =
        options_integer(options, "fabric-copies", 2, UINT8_MAX);
    config->poll_wait_us = options_integer(
        options, "poll-wait-us", PVRDMA_DEFAULT_POLL_WAIT_US, UINT32_MAX);
    config->max_host_memory =
        options_size(options, "max-host-memory", PVRDMA_DEFAULT_HOST_MEMORY);
    config->faults = options_text(options, "faults");
    config->hostile_timing = options_flag(options, "hostile-timing");
    config->check_buffers = options_flag(options, "check-buffers");
#define TAKE_LIMIT(name, field, fallback, ...) \
    config->field = options_size(options, name, fallback);
    PVRDMA_LIMIT_PROPERTIES(TAKE_LIMIT)
#undef TAKE_LIMIT
}

VmConfig *vm_config_new(Options *options, char **error)
{
    VmConfig *config = g_new0(VmConfig, 1);

    config->name = options_text(options, "id");
    if (!config->name ||
        !g_regex_match_simple("^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}\\z",
                              config->name, G_REGEX_RAW, 0)) {
        options_refuse(options,
                       "a VM needs a name of up to 64 letters, digits, "
                       "'_', '.' and '-'");
    }
    if (!options_mac(options, "mac", config->mac)) {
        options_refuse(options, "give it mac=, the same as its vmxnet3's");
    }
    config->mtu =
        options_number(options, "mtu", DEFAULT_MTU, LOWEST_MTU, HIGHEST_MTU);
    config->slot = take_slot(options);
    take_properties(&config->props, options);
    take_adapter(config, options);
    *error = options_finish(options) ?: pvrdma_check_properties(&config->props);
    if (*error) {
        g_clear_pointer(&config, vm_config_free);
    }
    return config;
}

void vm_config_free(VmConfig *config)
{
    g_free(config->name);
    g_free(config->mux_path);
    g_free(config->props.config.faults);
    g_free(config->props.doorbells);
    g_free(config->props.migration);
    g_free(config->props.fabric);
    g_free(config->props.verbs.device);
    g_free(config->props.verbs.interface);
    g_free(config->props.verbs.gid_prefixes);
    g_free(config);
}
