/*
 * The device level of "make bench": the driver model drives the real device, in
 * as many processes as there would be VMs. Results are "name value" lines.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef BENCH_H
#define BENCH_H

#include "tests/unit/fixture.h"

#define MEBIBYTE (1U << 20)
/* A WRITE's middle packet of 4096 bytes, over IPv4. */
#define FULL_FRAME_BYTES 4154

typedef enum Link {
    LINK_FABRIC,
    LINK_LOOPBACK,
    LINK_SOCKET,
} Link;

typedef struct Options {
    Link link;
    uint32_t opcode;
    int size;
    int senders;
    int peers; /* silent ones, for empty polls */
    int busy_qps;
    int idle_qps;
    int vcpus; /* in loopback, each with its own QPs and CQs */
    gboolean signal_all;
    gboolean copies_once;
    gboolean beside_bulk;
    gboolean scattered; /* the bare ring copies page by page too */
    gboolean brief;
    gboolean extended; /* SENDs on one QP, through the provider's code */
    gboolean huge_pages; /* of the guest's, which are contiguous */
    char *directory;
} Options;

/* main.c */
int64_t bench_now_ns(void);
void bench_report(const char *name, double value);
/* How many messages of this size take a fraction of a second. */
uint64_t bench_count(const Options *options, uint64_t most);
/* The child runs the function and exits. Returns the socket to it. */
int bench_fork(void (*run)(const Options *options, int index, int parent),
               const Options *options, int index);
void bench_tell(int socket, const void *data, size_t len);
void bench_hear(int socket, void *data, size_t len);
void bench_meet(int socket);

/* host.c. A VM's index is 0 for the receiver, and from 1 for the senders. */
void host_make_cable(void);
Driver *host_start(const Options *options, int index);
/* For the other device of the same simulation. */
Driver *host_probe(SimNode *node);
void host_add_silent_peers(SimNode *node, int count);
/* From here on the engine has the lock when it wants it. */
void host_begin(Driver *driver, unsigned peers);
/* Fails unless the bytes took the link that was asked for. */
void host_check_link(SimNode *node, Link link);

/* connection.c */
typedef struct Connection {
    End end;
    Mr *mr; /* holds `slots` messages */
    uint32_t slots;
    uint32_t size;
    uint32_t window;
    uint32_t signal_every;
    PvrdmaSendWqe wqe;
    uint64_t remote_iova;
    GPtrArray *qps;
    /* With the extended provider: */
    struct ibv_qp *qp;
    uint64_t doorbells;
    uint64_t posted;
    uint64_t completed;
    uint64_t received;
} Connection;

/* The other end calls it too, on the same socket. */
Connection *connection_open(Driver *driver, const Options *options, int socket);
/* Both ends in this process, on one device or two. */
void connection_open_both(Driver *from, Driver *to, const Options *options,
                          Connection **sender, Connection **receiver);
void connection_fill(Connection *c);
void connection_check(Connection *c);
void connection_offer_receives(Connection *c);
/* These do one step, and return false if they have to wait. */
bool connection_post(Connection *c, bool last);
bool connection_reap(Connection *c);
bool connection_receive(Connection *c);

/* traffic.c, costs.c, instructions.c and baselines.c */
typedef void Work(const Options *options);
Work work_stream, work_latency, work_costs, work_polls, work_instructions;
Work baseline_memcpy, baseline_ring, baseline_socket, baseline_flag;
/* The first tenth is a warm-up. */
void bench_report_round_trips(int64_t *times_ns, uint64_t count);
/* served.c. The directory is that of a server with the simulation's VMs. */
Work work_served;
/* taps.c. Between bare0 and bare1, which must be on one bridge. */
Work baseline_taps;

#endif
