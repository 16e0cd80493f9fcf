/*
 * Which peers a device has on the same-host link.
 *
 * Hosts fill it in, for the soft backend and its fabric. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_CONFIG_H
#define FABRIC_CONFIG_H

#include <stdbool.h>

typedef struct RdmaFabricConfig {
    const char *directory; /* NULL: none */
    bool copies_once; /* with peers in the directory that ask for the same */
    /* The devices of one process that ask for this always copy once. */
    bool in_group;
} RdmaFabricConfig;

#endif
