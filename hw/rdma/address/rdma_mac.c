/*
 * Ethernet addresses as text.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_mac.h"

#include <glib.h>
#include <string.h>

RdmaMacText rdma_mac_text(const uint8_t *mac)
{
    RdmaMacText result;

    g_snprintf(result.text, sizeof(result.text),
               "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3],
               mac[4], mac[5]);
    return result;
}

bool rdma_mac_parse(const char *text, uint8_t *mac)
{
    if (strlen(text) != sizeof(RdmaMacText) - 1) {
        return false;
    }
    for (int i = 0; i < RDMA_MAC_BYTES; i++) {
        mac[i] = g_ascii_strtoull(text + 3 * i, NULL, 16);
    }
    return !g_ascii_strcasecmp(text, rdma_mac_text(mac).text);
}
