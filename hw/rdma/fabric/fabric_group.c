/*
 * The same-host link between the devices of one process, which need no
 * directory. They meet on socket pairs, so no other process can pose as one.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fabric_group.h"

#include <sys/socket.h>

static GMutex lock;
static GSList *members;

void rdma_fabric_group_set_member(Fabric *fabric, const uint8_t *mac)
{
    g_mutex_lock(&lock);
    members = g_slist_remove(members, fabric);
    while (fabric->invitations.length) {
        close(GPOINTER_TO_INT(g_queue_pop_head(&fabric->invitations)));
    }
    if (mac) {
        memcpy(fabric->group_mac, mac, RDMA_MAC_BYTES);
        members = g_slist_prepend(members, fabric);
    }
    g_mutex_unlock(&lock);
}

bool rdma_fabric_group_has(const Fabric *fabric, const uint8_t *mac)
{
    bool found = false;

    g_mutex_lock(&lock);
    for (GSList *each = members; each && fabric->in_group; each = each->next) {
        found |=
            !memcmp(((Fabric *)each->data)->group_mac, mac, RDMA_MAC_BYTES);
    }
    g_mutex_unlock(&lock);
    return found;
}

static void invite(Fabric *fabric, Fabric *other, GArray *sent)
{
    Invitation ours;
    int ends[2];

    if (socketpair(AF_UNIX, FABRIC_SOCKET_TYPE, 0, ends)) {
        rdma_fabric_retry_later(fabric);
        return;
    }
    ours.fd = ends[0];
    memcpy(ours.mac, other->group_mac, RDMA_MAC_BYTES);
    g_array_append_val(sent, ours);
    g_queue_push_tail(&other->invitations, GINT_TO_POINTER(ends[1]));
    rdma_alarm_set(&other->reap, 0);
}

GArray *rdma_fabric_group_invite(Fabric *fabric)
{
    GArray *sent = g_array_new(false, false, sizeof(Invitation));

    g_mutex_lock(&lock);
    for (GSList *each = members; each; each = each->next) {
        Fabric *other = each->data;

        if (other != fabric &&
            !rdma_fabric_find(fabric, other->group_mac, NULL)) {
            invite(fabric, other, sent);
        }
    }
    g_mutex_unlock(&lock);
    return sent;
}

GQueue rdma_fabric_group_take_invitations(Fabric *fabric)
{
    GQueue invitations;

    g_mutex_lock(&lock);
    invitations = fabric->invitations;
    g_queue_init(&fabric->invitations);
    g_mutex_unlock(&lock);
    return invitations;
}
