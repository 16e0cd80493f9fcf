/*
 * Streams and ping-pongs. The first tenth of each is a warm-up.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "bench.h"
#include "qemu_glue.h"

#define MOST_MESSAGES 2000000
#define MOST_ROUND_TRIPS 200000
#define MAX_SENDERS 8
#define BULK_WINDOW 4

static bool is_send(const Options *options)
{
    return options->opcode == PVRDMA_WQE_SEND;
}

static bool is_read(const Options *options)
{
    return options->opcode == PVRDMA_WQE_RDMA_READ;
}

static unsigned peers_needed(const Options *options)
{
    return options->link == LINK_FABRIC ? options->senders : 0;
}

/* On loopback the same guest receives too. */
static void send_until(Connection *c, uint64_t count, Connection *receiver)
{
    while (c->completed < count) {
        if (c->posted == count || !connection_post(c, c->posted + 1 == count)) {
            connection_reap(c);
            while (receiver && ring_count(&receiver->end.recv_cq->ring)) {
                connection_receive(receiver);
            }
        }
    }
}

typedef struct Span {
    int64_t start_ns;
    int64_t end_ns;
    uint64_t messages;
    double doorbells; /* of the provider, for a message */
} Span;

static Span time_stream(const Options *options, Connection *c,
                        Connection *receiver)
{
    uint64_t count = bench_count(options, MOST_MESSAGES);
    Span span = { .messages = count - count / 10 };

    send_until(c, count / 10, receiver);
    span.start_ns = bench_now_ns();
    send_until(c, count, receiver);
    span.end_ns = bench_now_ns();
    host_check_link(c->end.node, options->link);
    span.doorbells = (double)c->doorbells / count;
    if (is_read(options)) {
        connection_check(c);
    }
    return span;
}

static void report_stream(const Options *options, Span span)
{
    double rate = span.messages * 1e9 / (span.end_ns - span.start_ns);

    bench_report("rate", rate);
    bench_report("bandwidth", rate * options->size);
    bench_report("exits", span.doorbells);
}

static Span join_spans(Span a, Span b)
{
    return (Span){ MIN(a.start_ns, b.start_ns), MAX(a.end_ns, b.end_ns),
                   a.messages + b.messages, MAX(a.doorbells, b.doorbells) };
}

typedef struct Vcpu {
    const Options *options;
    Connection *sender;
    Connection *receiver;
    GThread *thread;
    Span span;
} Vcpu;

static void *run_vcpu(void *opaque)
{
    Vcpu *vcpu = opaque;

    glue_register_thread();
    vcpu->span = time_stream(vcpu->options, vcpu->sender, vcpu->receiver);
    glue_unregister_thread();
    return NULL;
}

static void stream_in_loopback(const Options *options)
{
    Driver *driver = host_start(options, 0);
    Vcpu *vcpus = sim_alloc(driver->node->sim, options->vcpus * sizeof(Vcpu));
    Vcpu *end = vcpus + options->vcpus;
    Span all = { .start_ns = INT64_MAX };

    for (Vcpu *vcpu = vcpus; vcpu < end; vcpu++) {
        vcpu->options = options;
        connection_open_both(driver, driver, options, &vcpu->sender,
                             &vcpu->receiver);
        connection_fill(vcpu->sender);
        connection_fill(vcpu->receiver);
        connection_offer_receives(vcpu->receiver);
    }
    host_begin(driver, 0);
    for (Vcpu *vcpu = vcpus; vcpu < end; vcpu++) {
        vcpu->thread = g_thread_new("vcpu", run_vcpu, vcpu);
    }
    for (Vcpu *vcpu = vcpus; vcpu < end; vcpu++) {
        g_thread_join(vcpu->thread);
        all = join_spans(all, vcpu->span);
    }
    for (Vcpu *vcpu = vcpus; vcpu < end; vcpu++) {
        connection_check(is_read(options) ? vcpu->sender : vcpu->receiver);
    }
    report_stream(options, all);
}

static void run_sender(const Options *options, int index, int parent)
{
    Driver *driver = host_start(options, index);
    Connection *c = connection_open(driver, options, parent);
    Span span;

    connection_fill(c);
    host_begin(driver, peers_needed(options));
    bench_meet(parent);
    span = time_stream(options, c, NULL);
    bench_tell(parent, &span, sizeof(span));
    bench_meet(parent);
}

void work_stream(const Options *options)
{
    uint64_t count = bench_count(options, MOST_MESSAGES);
    Span all = { .start_ns = INT64_MAX };
    Connection *ends[MAX_SENDERS];
    int sockets[MAX_SENDERS], senders = options->senders;
    Driver *driver;

    g_assert(senders > 0 && senders <= MAX_SENDERS);
    if (options->link == LINK_LOOPBACK) {
        stream_in_loopback(options);
        return;
    }
    if (options->link == LINK_SOCKET) {
        host_make_cable();
    }
    for (int i = 0; i < senders; i++) {
        sockets[i] = bench_fork(run_sender, options, 1 + i);
    }
    driver = host_start(options, 0);
    for (int i = 0; i < senders; i++) {
        ends[i] = connection_open(driver, options, sockets[i]);
        connection_fill(ends[i]);
        connection_offer_receives(ends[i]);
    }
    host_begin(driver, peers_needed(options));
    for (int i = 0; i < senders; i++) {
        bench_meet(sockets[i]);
    }
    for (uint64_t left = is_send(options) ? count * senders : 0; left;) {
        for (int i = 0; i < senders; i++) {
            left -= connection_receive(ends[i]);
        }
    }
    for (int i = 0; i < senders; i++) {
        Span span;

        bench_hear(sockets[i], &span, sizeof(span));
        all = join_spans(all, span);
    }
    for (int i = 0; i < senders; i++) {
        bench_meet(sockets[i]);
        if (!is_read(options)) {
            connection_check(ends[i]);
        }
    }
    report_stream(options, all);
}

static uint64_t round_trips(const Options *options)
{
    return bench_count(options, MOST_ROUND_TRIPS) /
           (options->beside_bulk ? 40 : 2);
}

static void send_one(Connection *c)
{
    while (!connection_post(c, false)) {
        connection_reap(c);
    }
}

static Connection *open_bulk(Driver *driver, const Options *options, int socket)
{
    Options bulk = *options;
    Connection *c;

    if (!options->beside_bulk) {
        return NULL;
    }
    bulk.opcode = PVRDMA_WQE_RDMA_WRITE;
    bulk.size = MEBIBYTE;
    c = connection_open(driver, &bulk, socket);
    c->window = BULK_WINDOW;
    connection_fill(c);
    return c;
}

static Connection *start_ping_pong(const Options *options, int index,
                                   int socket, Connection **bulk)
{
    Driver *driver = host_start(options, index);
    Connection *c = connection_open(driver, options, socket);

    *bulk = open_bulk(driver, options, socket);
    connection_fill(c);
    connection_offer_receives(c);
    host_begin(driver, peers_needed(options));
    bench_meet(socket);
    return c;
}

static void run_echo(const Options *options, int index, int parent)
{
    Connection *bulk, *c = start_ping_pong(options, index, parent, &bulk);

    for (uint64_t left = round_trips(options); left; left--) {
        while (!connection_receive(c)) {
        }
        send_one(c);
    }
    bench_meet(parent);
}

static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* Half a round trip, as perftest and UCX report it. */
void bench_report_round_trips(int64_t *times_ns, uint64_t count)
{
    uint64_t kept = count - count / 10;
    int64_t *measured = times_ns + (count - kept);

    qsort(measured, kept, sizeof(*measured), compare_times);
    bench_report("latency", measured[kept >> 1] / 2e9);
    bench_report("latency_p99", measured[(size_t)(kept * 0.99)] / 2e9);
}

void work_latency(const Options *options)
{
    uint64_t count = round_trips(options);
    g_autofree int64_t *times = g_new(int64_t, count);
    int64_t start, before;
    Connection *bulk, *c;
    int child;

    if (options->link == LINK_SOCKET) {
        host_make_cable();
    }
    child = bench_fork(run_echo, options, 1);
    c = start_ping_pong(options, 0, child, &bulk);
    start = before = bench_now_ns();
    for (uint64_t i = 0; i < count; i++) {
        send_one(c);
        while (!connection_receive(c)) {
            if (bulk && !connection_post(bulk, false) &&
                ring_count(&bulk->end.send_cq->ring)) {
                connection_reap(bulk);
            }
        }
        times[i] = bench_now_ns() - before;
        before += times[i];
    }
    host_check_link(c->end.node, options->link);
    bench_meet(child);
    if (bulk) {
        bench_report("bandwidth",
                     1e9 * MEBIBYTE * bulk->completed / (before - start));
    }
    bench_report_round_trips(times, count);
}
