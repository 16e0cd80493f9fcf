/*
 * GIDs and address prefixes, and their text form.
 *
 * Any layer calls these, and so does rdmacm-mux. They take no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_GID_H
#define RDMA_GID_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

/* An IPv6 address, or an IPv4 address as ::ffff:a.b.c.d. */
typedef struct RdmaGid {
    uint8_t raw[16];
} RdmaGid;

#define RDMA_GID_IPV4_OFFSET 12
#define RDMA_GID_BITS 128

static inline bool rdma_gid_is_ipv4(const RdmaGid *gid)
{
    static const uint8_t prefix[RDMA_GID_IPV4_OFFSET] = { [10] = 0xff, 0xff };

    return memcmp(gid->raw, prefix, sizeof(prefix)) == 0;
}

static inline bool rdma_gid_equal(const RdmaGid *a, const RdmaGid *b)
{
    uint64_t left[2], right[2];

    /* Under ASan, memcmp would be a call for each entry of a GID table. */
    memcpy(left, a, sizeof(left));
    memcpy(right, b, sizeof(right));
    return left[0] == right[0] && left[1] == right[1];
}

static inline RdmaGid rdma_gid_from_ipv4(const void *address)
{
    RdmaGid gid = { .raw[10] = 0xff, .raw[11] = 0xff };

    memcpy(gid.raw + RDMA_GID_IPV4_OFFSET, address, 4);
    return gid;
}

static inline bool rdma_gid_is_multicast(const RdmaGid *gid)
{
    return rdma_gid_is_ipv4(gid) ? gid->raw[RDMA_GID_IPV4_OFFSET] >> 4 == 0xe :
                                   gid->raw[0] == 0xff;
}

/* Returns false for NULL, and for an address that is not IP. */
bool rdma_gid_from_sockaddr(const struct sockaddr *address, RdmaGid *gid);
/* Whether an interface can have the GID: not zero, loopback or multicast. */
bool rdma_gid_is_unicast(const RdmaGid *gid);

/* For GHashTable. */
unsigned rdma_hash_bytes(const void *data, size_t len);
unsigned rdma_gid_hash(const void *gid);
gboolean rdma_gid_keys_equal(const void *a, const void *b);

typedef struct RdmaGidText {
    char text[46];
} RdmaGidText;

RdmaGidText rdma_gid_text(const RdmaGid *gid);

typedef struct RdmaPrefix {
    RdmaGid gid;
    unsigned bits; /* of the GID: 96 more than an IPv4 prefix's length */
} RdmaPrefix;

/*
 * Appends a list such as "192.0.2.0/24+2001:db8::5" to an array of RdmaPrefix.
 * Returns NULL, or a message that the caller frees.
 */
char *rdma_prefixes_parse(GArray *prefixes, const char *list);
/* The longest prefix of the GID's family that covers the GID, or NULL. */
const RdmaPrefix *rdma_prefixes_match(const GArray *prefixes,
                                      const RdmaGid *gid);

#endif
