/*
 * GIDs and address prefixes, and their text form.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_gid.h"

#include <arpa/inet.h>
#include <zlib.h>

#define IPV4_BITS 32
#define IPV4_FIRST_MULTICAST 224

bool rdma_gid_from_sockaddr(const struct sockaddr *address, RdmaGid *gid)
{
    const void *any = address;

    if (address && address->sa_family == AF_INET) {
        *gid = rdma_gid_from_ipv4(&((const struct sockaddr_in *)any)->sin_addr);
        return true;
    }
    if (address && address->sa_family == AF_INET6) {
        memcpy(gid, &((const struct sockaddr_in6 *)any)->sin6_addr,
               sizeof(*gid));
        return true;
    }
    return false;
}

bool rdma_gid_is_unicast(const RdmaGid *gid)
{
    uint8_t first = gid->raw[RDMA_GID_IPV4_OFFSET];

    if (rdma_gid_is_ipv4(gid)) {
        return first && first != IN_LOOPBACKNET && first < IPV4_FIRST_MULTICAST;
    }
    /* ::/8 is reserved; it holds the unspecified and loopback addresses. */
    return gid->raw[0] && gid->raw[0] != 0xff;
}

unsigned rdma_hash_bytes(const void *data, size_t len)
{
    return crc32(0, data, len);
}

unsigned rdma_gid_hash(const void *gid)
{
    return rdma_hash_bytes(gid, sizeof(RdmaGid));
}

gboolean rdma_gid_keys_equal(const void *a, const void *b)
{
    return rdma_gid_equal(a, b);
}

RdmaGidText rdma_gid_text(const RdmaGid *gid)
{
    bool ipv4 = rdma_gid_is_ipv4(gid);
    RdmaGidText result;

    inet_ntop(ipv4 ? AF_INET : AF_INET6,
              gid->raw + (ipv4 ? RDMA_GID_IPV4_OFFSET : 0), result.text,
              sizeof(result.text));
    return result;
}

static bool parse_prefix(const char *text, RdmaPrefix *prefix)
{
    g_auto(GStrv) parts = g_strsplit(text, "/", 2);
    guint64 most = RDMA_GID_BITS, length;
    struct in_addr ipv4;

    if (!parts[0]) {
        return false;
    }
    if (inet_pton(AF_INET, parts[0], &ipv4) == 1) {
        prefix->gid = rdma_gid_from_ipv4(&ipv4);
        most = IPV4_BITS;
    } else if (inet_pton(AF_INET6, parts[0], &prefix->gid) != 1) {
        return false;
    }
    length = most;
    if (parts[1] &&
        !g_ascii_string_to_unsigned(parts[1], 10, 0, most, &length, NULL)) {
        return false;
    }
    prefix->bits = RDMA_GID_BITS - most + length;
    return true;
}

char *rdma_prefixes_parse(GArray *prefixes, const char *list)
{
    g_auto(GStrv) items = g_strsplit_set(list, "+,", -1);
    char **item = items;

    do {
        RdmaPrefix prefix;

        if (!*item || !parse_prefix(g_strstrip(*item), &prefix)) {
            return g_strdup_printf("'%s' is not an address or a prefix: write "
                                   "them like 192.0.2.0/24+2001:db8::5",
                                   *item ?: "");
        }
        g_array_append_val(prefixes, prefix);
    } while (*++item);
    return NULL;
}

static bool holds(const RdmaPrefix *prefix, const RdmaGid *gid)
{
    unsigned bytes = prefix->bits / 8, rest = prefix->bits % 8;

    return rdma_gid_is_ipv4(gid) == rdma_gid_is_ipv4(&prefix->gid) &&
           memcmp(gid, &prefix->gid, bytes) == 0 &&
           (!rest ||
            !((gid->raw[bytes] ^ prefix->gid.raw[bytes]) >> (8 - rest)));
}

const RdmaPrefix *rdma_prefixes_match(const GArray *prefixes,
                                      const RdmaGid *gid)
{
    const RdmaPrefix *longest = NULL;

    for (unsigned i = 0; i < prefixes->len; i++) {
        const RdmaPrefix *prefix = &g_array_index(prefixes, RdmaPrefix, i);

        if (holds(prefix, gid) && (!longest || prefix->bits > longest->bits)) {
            longest = prefix;
        }
    }
    return longest;
}
