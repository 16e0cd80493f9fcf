/*
 * A strict model of a host adapter, which stands in for libibverbs and libmlx5.
 *
 * Each profile is a device with the limits, flags and refusals that we read in
 * one provider and its kernel driver. All devices share one network and one set
 * of addresses. Any thread may call in; the model has a lock of its own.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef STRICT_H
#define STRICT_H

#include <infiniband/verbs.h>
#include <sys/uio.h>

#include "hw/rdma/address/rdma_gid.h"

/* Every device's network interface. */
#define STRICT_INTERFACE "lo"

/* What a test may change. strict_reset puts it back. */
typedef struct StrictConditions {
    bool port_down;
    bool loses_packets;
    bool resize_fails;
    bool reuses_numbers; /* each QP and key gets the lowest that is free */
    enum ibv_mtu mtu; /* 0: the largest */
    bool forbids_arp; /* an address that nobody has aborts the process */
    unsigned arp_timeout_us; /* spent on each address that nobody has */
} StrictConditions;

/* Needs every device closed. Leaves 192.0.2.1 and 2, and 2001:db8::1 and 2. */
void strict_reset(void);
/* Only the addresses, so devices may be open. */
void strict_reset_addresses(void);
void strict_set_conditions(StrictConditions conditions);
/* In place of STRICT_INTERFACE, and with no address yet. */
void strict_set_interface(const char *name);
/* As "ip address add": a GID table that is full stays as it is. */
void strict_add_address(const RdmaGid *gid);
/* The address gets another MAC, as when a peer migrates or fails over. */
void strict_move_address(const RdmaGid *gid);

/*
 * Memory that stays mapped while it is registered, so that the model need not
 * map it again. The caller keeps the list; NULL forgets it.
 */
void strict_set_lasting_memory(const struct iovec *ranges, size_t count);

typedef struct StrictCounts {
    unsigned objects; /* of every kind, alive now */
    unsigned events; /* raised, and not yet acknowledged */
    unsigned windows_made;
    unsigned deepest_cq;
    uint8_t service_level; /* of the latest packet */
} StrictCounts;

StrictCounts strict_counts(void);
/* Waits until no event is left, and at most that many objects. */
void strict_wait_for_idle(unsigned objects);

#endif
