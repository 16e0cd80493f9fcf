/*
 * What --vm and QMP's device_add take.
 *
 * The main thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_VM_CONFIG_H
#define SERVER_VM_CONFIG_H

#include "hw/net/pvrdma/host/pvrdma_properties.h"
#include "hw/rdma/address/rdma_mac.h"
#include "options.h"

typedef struct VmConfig {
    char *name;
    uint8_t mac[RDMA_MAC_BYTES];
    uint32_t mtu;
    uint8_t slot; /* of the root bus, in NAME.args */
    char *mux_path;
    PvrdmaProperties props;
} VmConfig;

/* Takes the options. On failure, sets *error. */
VmConfig *vm_config_new(Options *options, char **error);
void vm_config_free(VmConfig *config);

#endif
