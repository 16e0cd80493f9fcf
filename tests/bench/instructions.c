/*
 * The instructions that doorbells take, in the device and QEMU's glue. Unlike
 * times, they do not vary with the machine's load. The processor's trap flag
 * counts them, as a virtual machine may have no performance counters.
 *
 * Both ends are in one thread, on a same-host link without the fabric's thread.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <signal.h>
#include <x86intrin.h>

#include "bench.h"
#include "hw/rdma/core/engine/rdma_engine.h"
#include "hw/rdma/core/engine/rdma_polling.h"
#include "hw/rdma/fabric/fabric_peer.h"

#define TRAP_FLAG 0x100
#define WARM_UP 2048
/* Whole periods of the unsignalled stream. */
#define MESSAGES 64

static volatile uint64_t steps;
static bool counting;
static bool only_polls; /* other doorbells are left out */
static void (*real_doorbell)(SimNode *node, uint64_t offset, uint32_t value);

static void count_step(int signal G_GNUC_UNUSED)
{
    steps++;
}

static void counted_doorbell(SimNode *node, uint64_t offset, uint32_t value)
{
    if (only_polls && offset % RDMA_PAGE_BYTES != PVRDMA_DOORBELL_CQ) {
        return;
    }
    __writeeflags(__readeflags() | (counting ? TRAP_FLAG : 0));
    real_doorbell(node, offset, value);
    __writeeflags(__readeflags() & ~TRAP_FLAG);
}

static uint64_t take_steps(void)
{
    uint64_t taken = steps;

    steps = 0;
    return taken;
}

static void report(const char *kind, const char *side, uint64_t total)
{
    g_autofree char *name = g_strdup_printf("instructions_%s%s", kind, side);

    bench_report(name, (double)total / MESSAGES);
}

/* The receiver polls once for each message, and then posts a new buffer. */
static void count_messages(Connection *sender, Connection *receiver,
                           const char *kind)
{
    uint64_t post = 0, receive = 0, ack = 0;

    for (int i = -WARM_UP; i < MESSAGES; i++) {
        counting = i >= 0;
        g_assert_true(connection_post(sender, false));
        post += take_steps();
        g_assert_true(connection_receive(receiver));
        receive += take_steps();
        if (sender->wqe.send_flags) {
            g_assert_true(connection_reap(sender));
            ack += take_steps();
        }
    }
    counting = false;
    report(kind, "post", post);
    report(kind, "receive", receive);
    report(kind, "ack", ack);
}

/* With the doorbells that the extended provider rings for a stream. */
static void count_batches(Connection *sender, Connection *receiver)
{
    uint64_t post = 0, receive = 0, ack = 0;

    counting = true;
    for (int i = 0; i < MESSAGES / PVRDMA_QUIET_SENDS; i++) {
        for (int left = PVRDMA_QUIET_SENDS; left--;) {
            only_polls = left;
            g_assert_true(connection_post(sender, false));
        }
        post += take_steps();
        only_polls = true;
        for (int left = PVRDMA_QUIET_SENDS; left--;) {
            g_assert_true(connection_receive(receiver));
        }
        receive += take_steps();
        g_assert_true(connection_reap(sender));
        ack += take_steps();
    }
    counting = only_polls = false;
    report("batched_", "post", post);
    report("batched_", "receive", receive);
    report("batched_", "ack", ack);
}

static void count_empty_polls(Connection *c, const char *peers)
{
    PvrdmaCqe cqe;

    for (int i = -1; i < MESSAGES; i++) {
        counting = i >= 0;
        g_assert_false(cq_poll(c->end.send_cq, &cqe));
    }
    counting = false;
    report("empty_poll_", peers, take_steps());
}

void work_instructions(const Options *given)
{
    Options options = { .link = LINK_LOOPBACK,
                        .opcode = given->opcode,
                        .size = given->size,
                        .busy_qps = 1 };
    Driver *first = host_start(&options, 0);
    Driver *drivers[] = { first, host_probe(first->node + 1) };
    Connection *sender, *receiver;

    sim_join_shm(first->node->sim);
    connection_open_both(drivers[0], drivers[1], &options, &sender, &receiver);
    connection_fill(sender);
    connection_offer_receives(receiver);
    g_assert_true(signal(SIGTRAP, count_step) != SIG_ERR);
    for (int i = 0; i < 2; i++) {
        host_begin(drivers[i], 0);
        /* As while it only watches: it serves nothing, and nobody wakes it. */
        rdma_engine_stop(sim_device(drivers[i]->node)->engine);
        rdma_fabric_peer_listen(drivers[i]->node->shm, false, false);
        real_doorbell = drivers[i]->node->doorbell;
        drivers[i]->node->doorbell = counted_doorbell;
    }
    count_messages(sender, receiver, "");
    count_batches(sender, receiver);
    sender->signal_every = 1;
    count_messages(sender, receiver, "signalled_");
    connection_check(receiver);
    host_check_link(sender->end.node, LINK_FABRIC);

    count_empty_polls(sender, "1_peer");
    host_add_silent_peers(sender->end.node, 254);
    rdma_polling_host_turn(sim_device(sender->end.node));
    count_empty_polls(sender, "255_peers");
}
