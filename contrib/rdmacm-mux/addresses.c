/*
 * Putting the guests' addresses on the host's interface, which makes them GIDs.
 *
 * Each added address carries a mark. So a daemon that starts under running VMs
 * can tell the guests' addresses from the host's own, and leaves them for the
 * guests to claim again.
 *
 * router.c calls it, in the main loop. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include "mux.h"

/*
 * The mark is the metric of an address's prefix route, which ours do not have.
 */
#define MARK 4791
#define UNCLAIMED_SECONDS 30
#define ANNOUNCEMENTS 3
#define ANNOUNCE_MS 500

struct MuxAddresses {
    MuxNetlink *netlink;
    bool steering;
    const char *interface;
    GArray *prefixes;
    GHashTable *claimed;
    GHashTable *unclaimed; /* found at the start */
    unsigned sweep;
    GHashTable *announcing; /* how many more times, by the keys of `claimed` */
    unsigned announcer;
};

static int change(MuxAddresses *addresses, const RdmaGid *gid, bool add)
{
    /* Deprecated, so that the host does not send from it. */
    static const struct ifa_cacheinfo lifetime = { .ifa_valid = UINT32_MAX };
    struct nlmsghdr *message =
        mux_netlink_begin(addresses->netlink, add ? RTM_NEWADDR : RTM_DELADDR,
                          NLM_F_ACK | (add ? NLM_F_CREATE | NLM_F_EXCL : 0),
                          sizeof(struct ifaddrmsg));
    bool ipv4 = rdma_gid_is_ipv4(gid);
    size_t skip = ipv4 ? RDMA_GID_IPV4_OFFSET : 0;

    *(struct ifaddrmsg *)mnl_nlmsg_get_payload(message) = (struct ifaddrmsg){
        .ifa_family = ipv4 ? AF_INET : AF_INET6,
        .ifa_prefixlen = RDMA_GID_BITS - 8 * skip,
        .ifa_index = if_nametoindex(addresses->interface),
    };
    mnl_attr_put(message, IFA_LOCAL, sizeof(*gid) - skip, gid->raw + skip);
    if (add) {
        /* The guest has the address too, so duplicate detection would fail. */
        mnl_attr_put_u32(message, IFA_FLAGS,
                         IFA_F_NOPREFIXROUTE | (ipv4 ? 0 : IFA_F_NODAD));
        mnl_attr_put_u32(message, IFA_RT_PRIORITY, MARK);
        mnl_attr_put(message, IFA_CACHEINFO, sizeof(lifetime), &lifetime);
    }
    return mux_netlink_exchange(addresses->netlink, NULL, NULL);
}

static void add_to(GHashTable *set, const RdmaGid *gid)
{
    g_hash_table_add(set, g_memdup2(gid, sizeof(*gid)));
}

static int note_if_ours(const struct nlmsghdr *message, void *opaque)
{
    const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
    MuxAddresses *addresses = opaque;
    const struct nlattr *attribute;
    RdmaGid gid = { 0 };
    bool marked = false;

    mnl_attr_for_each(attribute, message, sizeof(*header)) {
        const void *value = mnl_attr_get_payload(attribute);
        size_t len = mnl_attr_get_payload_len(attribute);
        uint16_t type = mnl_attr_get_type(attribute);

        if (type == IFA_RT_PRIORITY) {
            marked = mnl_attr_get_u32(attribute) == MARK;
        } else if (type == IFA_ADDRESS && len == sizeof(gid)) {
            memcpy(&gid, value, len);
        } else if (type == IFA_ADDRESS && len == sizeof(uint32_t)) {
            gid = rdma_gid_from_ipv4(value);
        }
    }
    if (marked && header->ifa_index == if_nametoindex(addresses->interface) &&
        rdma_prefixes_match(addresses->prefixes, &gid)) {
        add_to(addresses->unclaimed, &gid);
    }
    return MNL_CB_OK;
}

static gboolean remove_address(void *gid, void *value G_GNUC_UNUSED,
                               void *opaque)
{
    MuxAddresses *addresses = opaque;
    int error = change(addresses, gid, false);

    if (error && error != EADDRNOTAVAIL) {
        mux_log("cannot remove %s from %s: %s", rdma_gid_text(gid).text,
                addresses->interface, g_strerror(error));
    }
    return true;
}

static gboolean remove_unclaimed(void *opaque)
{
    MuxAddresses *addresses = opaque;

    addresses->sweep = 0;
    g_hash_table_foreach_remove(addresses->unclaimed, remove_address,
                                addresses);
    return G_SOURCE_REMOVE;
}

static gboolean announce_again(void *opaque)
{
    MuxAddresses *addresses = opaque;
    GHashTableIter iter;
    void *gid, *left;

    g_hash_table_iter_init(&iter, addresses->announcing);
    while (g_hash_table_iter_next(&iter, &gid, &left)) {
        mux_announce(addresses->interface, gid);
        if (GPOINTER_TO_UINT(left) > 1) {
            g_hash_table_iter_replace(
                &iter, GUINT_TO_POINTER(GPOINTER_TO_UINT(left) - 1));
        } else {
            g_hash_table_iter_remove(&iter);
        }
    }
    if (!g_hash_table_size(addresses->announcing)) {
        addresses->announcer = 0;
    }
    return addresses->announcer != 0;
}

/* The network may lose one, so more follow. */
static void announce(MuxAddresses *addresses, RdmaGid *gid)
{
    int error = mux_announce(addresses->interface, gid);

    if (error) {
        mux_log("cannot announce %s, so peers may be slow to find it here: %s",
                rdma_gid_text(gid).text,
                error == EPERM ? "that needs CAP_NET_RAW" : g_strerror(error));
    }
    g_hash_table_insert(addresses->announcing, gid,
                        GUINT_TO_POINTER(ANNOUNCEMENTS - 1));
    addresses->announcer =
        addresses->announcer ?:
            g_timeout_add(ANNOUNCE_MS, announce_again, addresses);
}

char *mux_addresses_open(MuxAddresses **opened, const char *interface,
                         GArray *prefixes, bool steer)
{
    static const RdmaGid nobodys = { { 0x01, 0x00 } }; /* for discarding */
    MuxAddresses *addresses = *opened = g_new0(MuxAddresses, 1);
    char *problem;
    int error;

    addresses->interface = interface;
    addresses->prefixes = g_array_ref(prefixes);
    addresses->claimed =
        g_hash_table_new_full(rdma_gid_hash, rdma_gid_keys_equal, g_free, NULL);
    addresses->unclaimed =
        g_hash_table_new_full(rdma_gid_hash, rdma_gid_keys_equal, g_free, NULL);
    addresses->announcing =
        g_hash_table_new(rdma_gid_hash, rdma_gid_keys_equal);
    problem = mux_netlink_open(&addresses->netlink);
    if (problem) {
        return problem;
    }
    if (change(addresses, &nobodys, false) == EPERM) {
        return g_strdup("--add-addresses needs root, or CAP_NET_ADMIN");
    }
    mux_netlink_begin(addresses->netlink, RTM_GETADDR, NLM_F_DUMP,
                      sizeof(struct ifaddrmsg));
    error = mux_netlink_exchange(addresses->netlink, note_if_ours, addresses);
    if (error) {
        return g_strdup_printf("cannot list the host's addresses: %s",
                               g_strerror(error));
    }
    addresses->sweep =
        g_timeout_add_seconds(UNCLAIMED_SECONDS, remove_unclaimed, addresses);
    addresses->steering = steer;
    return steer ? mux_steering_add(addresses->netlink, prefixes) : NULL;
}

void mux_addresses_close(MuxAddresses *addresses, bool keep)
{
    g_clear_handle_id(&addresses->sweep, g_source_remove);
    g_clear_handle_id(&addresses->announcer, g_source_remove);
    if (!keep) {
        remove_unclaimed(addresses);
        g_hash_table_foreach_remove(addresses->claimed, remove_address,
                                    addresses);
    }
    if (!keep && addresses->steering) {
        mux_steering_remove(addresses->netlink, addresses->prefixes);
    }
    mux_netlink_close(addresses->netlink);
    g_hash_table_destroy(addresses->announcing);
    g_hash_table_destroy(addresses->claimed);
    g_hash_table_destroy(addresses->unclaimed);
    g_array_unref(addresses->prefixes);
    g_free(addresses);
}

bool mux_addresses_claim(MuxAddresses *addresses, const RdmaGid *gid)
{
    int error = 0;

    if (!rdma_prefixes_match(addresses->prefixes, gid)) {
        return true;
    }
    if (!g_hash_table_remove(addresses->unclaimed, gid)) {
        error =
            rdma_host_has_address(gid) ? EEXIST : change(addresses, gid, true);
    }
    if (error) {
        mux_log("cannot add %s to %s: %s", rdma_gid_text(gid).text,
                addresses->interface,
                error == EEXIST ? "it is the host's own" : g_strerror(error));
        return false;
    }
    add_to(addresses->claimed, gid);
    announce(addresses, g_hash_table_lookup(addresses->claimed, gid));
    return true;
}

void mux_addresses_release(MuxAddresses *addresses, const RdmaGid *gid)
{
    g_hash_table_remove(addresses->announcing, gid);
    if (g_hash_table_remove(addresses->claimed, gid)) {
        remove_address((void *)gid, NULL, addresses);
    }
}
