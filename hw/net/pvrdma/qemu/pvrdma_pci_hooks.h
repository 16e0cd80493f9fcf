/*
 * What the overlay adds to QEMU's own files, where they have no suitable
 * interface. The functions' text is in the folder hooks.
 *
 * The glue calls them with the BQL, unless a comment says otherwise.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_HOOKS_H
#define PVRDMA_PCI_HOOKS_H

#include "migration/vmstate.h"
#include "net/net.h"
#include "qemu/notify.h"

/*
 * system/physmem.c, from any thread that is registered with RCU. After a write
 * to guest RAM through a pointer: marks the RAM dirty, and drops the code that
 * TCG translated from there.
 */
void qemu_ram_written(void *ram, size_t len);

/* net/filter.c. The data is a filter that is about to join its netdev. */
extern NotifierList netfilter_add_notifiers;

/* hw/net/vmxnet3.c. The data is the device. */
extern NotifierList vmxnet3_change_notifiers; /* link, MAC or activation */
extern NotifierList vmxnet3_unplug_notifiers;

/* The data when the vmxnet3 is about to set its netdev's offloads. */
typedef struct Vmxnet3Offloads {
    void *vmxnet3;
    bool checksums;
} Vmxnet3Offloads;

extern NotifierList vmxnet3_offload_notifiers;

/*
 * net/stream.c. Returns the socket, or -1 in the middle of a frame. The netdev
 * stops reading the socket, and must be given no frame to send.
 */
int net_stream_take_fd(NetClientState *nc);
/*
 * `unread` is the start of a frame, which the caller has read from the socket.
 */
void net_stream_return_fd(NetClientState *nc, const uint8_t *unread,
                          size_t len);

/*
 * net/dgram.c. The netdev goes on sending. *peer_len is 0 if it is connected.
 */
int net_dgram_take_fd(NetClientState *nc, struct sockaddr_storage *peer,
                      socklen_t *peer_len);
void net_dgram_return_fd(NetClientState *nc);

/*
 * The rest are fixes that any guest gains from, and the glue calls none of
 * them.
 *
 * net/queue.c, for net/stream.c and net/socket.c. Stopping the VM empties a
 * netdev's queue, even of a frame that is partly sent. This finishes that frame
 * before the next, so that the stream stays in step.
 */
ssize_t qemu_receive_whole(NetClientState *nc, const uint8_t *buf, size_t size,
                           NetReceive *receive, const unsigned int *send_index);
NetReceive net_stream_receive_whole, net_socket_receive_whole;

/* hw/net/vmxnet3.c. A MAC that the guest has set lasts until a PCI reset. */
extern const VMStateDescription vmstate_vmxnet3_mac;
/* A link that was down when the vmxnet3 was saved is down after loading. */
int vmxnet3_post_load_with_link(void *opaque, int version_id);

#endif
