/*
 * The strict adapter's devices, their ports, and the network's addresses.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <infiniband/mlx5dv.h>
#include <net/if.h>

#include "strict_internal.h"

#define MAX_ADDRESSES 256
#define FIRST_ADDRESSES 4
#define MAX_SERVICE_LEVEL 7
#define PATIENCE_US (10 * G_TIME_SPAN_SECOND)

GMutex strict_lock;
StrictCounts strict_totals;
StrictConditions strict_conditions;

static struct {
    RdmaGid gid;
    unsigned mac;
} addresses[MAX_ADDRESSES];
static int address_count;
static unsigned interface_index;
static GCond total_fell;
static unsigned waiters; /* GLib's broadcast is a system call even with none */

void strict_add_address(const RdmaGid *gid)
{
    STRICT_LOCK_GUARD();

    g_assert_cmpint(address_count, <, MAX_ADDRESSES);
    addresses[address_count++].gid = *gid;
}

void strict_reset_addresses(void)
{
    STRICT_LOCK_GUARD();

    address_count = 0;
    for (uint8_t host = 1; host <= FIRST_ADDRESSES / 2; host++) {
        addresses[address_count++].gid =
            (RdmaGid){ { [10] = 0xff, 0xff, 192, 0, 2, host } };
        addresses[address_count++].gid =
            (RdmaGid){ { 0x20, 0x01, 0x0d, 0xb8, [15] = host } };
    }
}

void strict_set_interface(const char *name)
{
    STRICT_LOCK_GUARD();

    interface_index = if_nametoindex(name);
    address_count = 0;
}

/* First, so that another constructor can change the conditions. */
__attribute__((constructor(101))) void strict_reset(void)
{
    g_assert_cmpuint(strict_counts().objects, ==, 0);
    strict_totals = (StrictCounts){ 0 };
    strict_conditions = (StrictConditions){ .arp_timeout_us = 300000 };
    interface_index = if_nametoindex(STRICT_INTERFACE);
    strict_reset_addresses();
}

void strict_set_conditions(StrictConditions conditions)
{
    STRICT_LOCK_GUARD();

    strict_conditions = conditions;
}

StrictCounts strict_counts(void)
{
    STRICT_LOCK_GUARD();

    return strict_totals;
}

void strict_total_fell(void)
{
    if (waiters) {
        g_cond_broadcast(&total_fell);
    }
}

bool strict_wait_for_fall(int64_t deadline_us)
{
    bool in_time;

    waiters++;
    in_time = g_cond_wait_until(&total_fell, &strict_lock, deadline_us);
    waiters--;
    return in_time;
}

void strict_wait_for_idle(unsigned objects)
{
    STRICT_LOCK_GUARD();
    int64_t deadline = g_get_monotonic_time() + PATIENCE_US;

    while ((strict_totals.events || strict_totals.objects > objects) &&
           strict_wait_for_fall(deadline)) {
    }
    g_assert_cmpuint(strict_totals.events, ==, 0);
    g_assert_cmpuint(strict_totals.objects, <=, objects);
}

static unsigned *mac_of(const void *gid)
{
    for (int i = 0; i < address_count; i++) {
        if (rdma_gid_equal(&addresses[i].gid, gid)) {
            return &addresses[i].mac;
        }
    }
    return NULL;
}

void strict_move_address(const RdmaGid *gid)
{
    STRICT_LOCK_GUARD();

    ++*mac_of(gid);
}

bool strict_path_arrives(const StrictPath *path)
{
    return !strict_conditions.port_down && !strict_conditions.loses_packets &&
           path->mac == *mac_of(&path->attr.grh.dgid);
}

static bool gid_at(struct ibv_context *context, uint32_t index,
                   struct ibv_gid_entry *entry)
{
    const StrictProfile *profile = strict_profile(context);
    uint32_t step = profile->gids_per_address;

    if (index >=
        (uint32_t)MIN(profile->gid_table_length, address_count * (int)step)) {
        return false;
    }
    *entry = (struct ibv_gid_entry){
        .gid_index = index,
        .port_num = 1,
        .gid_type = index % step == step - 1 ? IBV_GID_TYPE_ROCE_V2 :
                                               IBV_GID_TYPE_ROCE_V1,
        .ndev_ifindex = interface_index,
    };
    memcpy(&entry->gid, &addresses[index / step].gid, sizeof(entry->gid));
    return true;
}

int strict_resolve(struct ibv_context *context, const struct ibv_ah_attr *attr,
                   StrictPath *path)
{
    const unsigned *mac = mac_of(&attr->grh.dgid);
    unsigned wait_us = strict_conditions.arp_timeout_us;
    struct ibv_gid_entry source;

    if (!attr->is_global || attr->port_num != 1 ||
        attr->sl > MAX_SERVICE_LEVEL ||
        !gid_at(context, attr->grh.sgid_index, &source) ||
        source.gid_type != IBV_GID_TYPE_ROCE_V2) {
        return EINVAL;
    }
    if (!mac) {
        g_assert_false(strict_conditions.forbids_arp);
        g_mutex_unlock(&strict_lock);
        if (wait_us) {
            g_usleep(wait_us);
        }
        g_mutex_lock(&strict_lock);
        return ETIMEDOUT;
    }
    *path = (StrictPath){ .attr = *attr, .mac = *mac };
    memcpy(&path->sgid, &source.gid, sizeof(path->sgid));
    return 0;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    GPtrArray *list = g_ptr_array_new();

    for (StrictProfile *each = strict_profiles; *each->device.name; each++) {
        g_ptr_array_add(list, each);
    }
    if (num_devices) {
        *num_devices = (int)list->len;
    }
    g_ptr_array_add(list, NULL);
    return (struct ibv_device **)g_ptr_array_free(list, false);
}

void ibv_free_device_list(struct ibv_device **list)
{
    g_free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

bool mlx5dv_is_supported(struct ibv_device *device)
{
    return ((const StrictProfile *)device)->is_mlx5;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    STRICT_LOCK_GUARD();
    StrictContext *context = STRICT_NEW(StrictContext);

    strict_events_open(&context->events);
    context->base = (struct ibv_context){
        .device = device,
        .ops = { .alloc_mw = strict_alloc_mw,
                 .dealloc_mw = strict_dealloc_mw,
                 .poll_cq = strict_poll_cq,
                 .req_notify_cq = strict_req_notify_cq,
                 .post_srq_recv = strict_post_srq_recv,
                 .post_send = strict_post_send,
                 .post_recv = strict_post_recv },
        .async_fd = context->events.fd,
        .num_comp_vectors = 1,
    };
    return &context->base;
}

int ibv_close_device(struct ibv_context *context)
{
    STRICT_LOCK_GUARD();

    strict_events_close(strict_events_of(context));
    return strict_free(context);
}

int ibv_query_device(struct ibv_context *context,
                     struct ibv_device_attr *device_attr)
{
    *device_attr = strict_profile(context)->attr;
    return 0;
}

int(ibv_query_port)(struct ibv_context *context, uint8_t port_num,
                    struct _compat_ibv_port_attr *port_attr)
{
    STRICT_LOCK_GUARD();

    *(struct ibv_port_attr *)port_attr = (struct ibv_port_attr){
        .state = strict_conditions.port_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = strict_conditions.mtu ?: IBV_MTU_4096,
        .gid_tbl_len = strict_profile(context)->gid_table_length,
        .max_msg_sz = 1U << 30,
        .link_layer = IBV_LINK_LAYER_ETHERNET,
    };
    return port_num == 1 ? 0 : EINVAL;
}

int _ibv_query_gid_ex(struct ibv_context *context,
                      uint32_t port_num G_GNUC_UNUSED, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags G_GNUC_UNUSED,
                      size_t entry_size G_GNUC_UNUSED)
{
    STRICT_LOCK_GUARD();

    return gid_at(context, gid_index, entry) ? 0 : ENODATA;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context,
                             struct ibv_gid_entry *entries, size_t max_entries,
                             uint32_t flags G_GNUC_UNUSED,
                             size_t entry_size G_GNUC_UNUSED)
{
    STRICT_LOCK_GUARD();
    size_t count = 0;

    while (count < max_entries && gid_at(context, count, &entries[count])) {
        count++;
    }
    return (ssize_t)count;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    STRICT_LOCK_GUARD();
    StrictPath path;
    int error = strict_resolve(pd->context, attr, &path);
    StrictAh *ah;

    if (error) {
        return strict_refuse(error);
    }
    ah = STRICT_NEW(StrictAh);
    *ah = (StrictAh){ { .context = pd->context, .pd = pd }, path };
    ((StrictPd *)pd)->users++;
    return &ah->base;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    STRICT_LOCK_GUARD();

    ((StrictPd *)ah->pd)->users--;
    return strict_free(ah);
}
