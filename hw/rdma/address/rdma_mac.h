/*
 * Ethernet addresses as text.
 *
 * Any layer uses these. They take no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_MAC_H
#define RDMA_MAC_H

#include <stdbool.h>
#include <stdint.h>

#define RDMA_MAC_BYTES 6

typedef struct RdmaMacText {
    char text[3 * RDMA_MAC_BYTES];
} RdmaMacText;

RdmaMacText rdma_mac_text(const uint8_t *mac);
/* Accepts only the form that rdma_mac_text gives, in either letter case. */
bool rdma_mac_parse(const char *text, uint8_t *mac);

#endif
