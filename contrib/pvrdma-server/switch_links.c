/*
 * Loss, delay, rate limits and cuts, between two ports or between all.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "switch_links.h"

#include <glib-unix.h>

#include "hw/rdma/address/rdma_gid.h"
#include "hw/rdma/util/rdma_epoll.h"
#include "hw/rdma/util/rdma_timer.h"
#include "switch_wire.h"

#define MAX_LINKS 8192
#define MAX_DELAY_MS 10000
#define MAX_MBIT 1e6
#define MAX_DELAYED_BYTES (256U << 20)
/* What waits for a link whose rate is limited. */
#define QUEUE_BYTES (1U << 20)

typedef struct Ends {
    uint8_t from[RDMA_MAC_BYTES];
    uint8_t to[RDMA_MAC_BYTES];
} Ends;

/* One direction. */
typedef struct Link {
    Ends ends;
    bool cut;
    double loss; /* of RoCE frames */
    int64_t delay_ns;
    double ns_per_byte;
    int64_t busy_until;
} Link;

typedef struct Delayed {
    int64_t due;
    uint64_t serial;
    SwitchPort *to;
    size_t len;
    uint8_t frame[];
} Delayed;

struct Links {
    Switch *sw;
    Link others; /* for the pairs that have none of their own */
    GHashTable *pairs;
    GRand *rand;
    GSequence *delayed;
    size_t delayed_bytes;
    uint64_t serial;
    RdmaWatch alarm;
    unsigned source;
};

static unsigned hash_ends(const void *ends)
{
    return rdma_hash_bytes(ends, sizeof(Ends));
}

static gboolean ends_are_equal(const void *a, const void *b)
{
    return !memcmp(a, b, sizeof(Ends));
}

static void remove_delayed(Links *links, GSequenceIter *place)
{
    links->delayed_bytes -=
        sizeof(Delayed) + ((Delayed *)g_sequence_get(place))->len;
    g_sequence_remove(place);
}

static gboolean send_due(int fd, GIOCondition condition G_GNUC_UNUSED,
                         void *opaque)
{
    Links *links = opaque;
    int64_t now = rdma_monotonic_ns();
    uint64_t expiries;

    if (read(fd, &expiries, sizeof(expiries)) < 0) {
        return G_SOURCE_CONTINUE;
    }
    while (!g_sequence_is_empty(links->delayed)) {
        GSequenceIter *first = g_sequence_get_begin_iter(links->delayed);
        const Delayed *each = g_sequence_get(first);

        if (each->due > now) {
            rdma_alarm_set(&links->alarm, each->due - now);
            break;
        }
        switch_send(each->to, each->frame, each->len);
        remove_delayed(links, first);
    }
    switch_flush(links->sw);
    return G_SOURCE_CONTINUE;
}

Links *links_new(Switch *sw)
{
    Links *links = g_new0(Links, 1);

    links->sw = sw;
    links->pairs =
        g_hash_table_new_full(hash_ends, ends_are_equal, g_free, NULL);
    links->rand = g_rand_new_with_seed(1);
    links->delayed = g_sequence_new(g_free);
    links->alarm.fd = rdma_alarm_open();
    /* The alarm can be set again between the poll and the read. */
    g_unix_set_fd_nonblocking(links->alarm.fd, true, NULL);
    links->source = g_unix_fd_add(links->alarm.fd, G_IO_IN, send_due, links);
    return links;
}

void links_free(Links *links)
{
    g_source_remove(links->source);
    close(links->alarm.fd);
    g_sequence_free(links->delayed);
    g_rand_free(links->rand);
    g_hash_table_unref(links->pairs);
    g_free(links);
}

static bool is_impaired(const Link *link)
{
    return link->cut || link->loss || link->delay_ns || link->ns_per_byte;
}

static gboolean entry_is_impaired(void *link, void *value G_GNUC_UNUSED,
                                  void *opaque G_GNUC_UNUSED)
{
    return is_impaired(link);
}

static int compare_delayed(const void *a, const void *b,
                           void *opaque G_GNUC_UNUSED)
{
    const Delayed *first = a, *second = b;

    if (first->due != second->due) {
        return first->due < second->due ? -1 : 1;
    }
    return first->serial < second->serial ? -1 : 1;
}

static bool delay(Links *links, Link *link, SwitchPort *to,
                  const uint8_t *frame, size_t len)
{
    int64_t now = rdma_monotonic_ns(), start = MAX(now, link->busy_until);
    Delayed *delayed;

    if (start - now > link->ns_per_byte * QUEUE_BYTES ||
        links->delayed_bytes > MAX_DELAYED_BYTES) {
        return false;
    }
    link->busy_until = start + (int64_t)(link->ns_per_byte * len);
    delayed = g_malloc(sizeof(*delayed) + len);
    *delayed = (Delayed){ link->busy_until + link->delay_ns, links->serial++,
                          to, len };
    memcpy(delayed->frame, frame, len);
    links->delayed_bytes += sizeof(*delayed) + len;
    if (g_sequence_iter_is_begin(g_sequence_insert_sorted(
            links->delayed, delayed, compare_delayed, NULL))) {
        rdma_alarm_set(&links->alarm, delayed->due - now);
    }
    return true;
}

static Link *link_between(Links *links, const SwitchPort *from,
                          const SwitchPort *to)
{
    Ends ends;

    if (!g_hash_table_size(links->pairs) || !to->summary.has_mac) {
        return &links->others;
    }
    memcpy(ends.from, from->summary.mac, RDMA_MAC_BYTES);
    memcpy(ends.to, to->summary.mac, RDMA_MAC_BYTES);
    return g_hash_table_lookup(links->pairs, &ends) ?: &links->others;
}

void links_carry(Links *links, const SwitchPort *from, SwitchPort *to,
                 const uint8_t *frame, size_t len)
{
    Link *link = link_between(links, from, to);

    if (link->cut || (link->loss && switch_is_roce(frame, len) &&
                      g_rand_double(links->rand) < link->loss)) {
        to->summary.tx_drop_impaired++;
    } else if (!link->delay_ns && !link->ns_per_byte) {
        switch_send(to, frame, len);
    } else if (!delay(links, link, to, frame, len)) {
        to->summary.tx_drop_full++;
    }
}

void links_forget(Links *links, const SwitchPort *port)
{
    GSequenceIter *place = g_sequence_get_begin_iter(links->delayed), *next;

    for (; !g_sequence_iter_is_end(place); place = next) {
        next = g_sequence_iter_next(place);
        if (((Delayed *)g_sequence_get(place))->to == port) {
            remove_delayed(links, place);
        }
    }
}

static void set_pair(Links *links, Link link)
{
    for (int direction = 0; direction < 2; direction++) {
        Ends forwards = link.ends;

        g_hash_table_add(links->pairs, g_memdup2(&link, sizeof(link)));
        memcpy(link.ends.from, forwards.to, RDMA_MAC_BYTES);
        memcpy(link.ends.to, forwards.from, RDMA_MAC_BYTES);
    }
}

char *switch_set_link(Switch *sw, Options *options)
{
    Link link = { 0 };
    bool has_a = options_mac(options, "a", link.ends.from);
    bool has_b = options_mac(options, "b", link.ends.to);
    double mbit = options_real(options, "mbit", MAX_MBIT);
    char *error;

    link.cut = options_flag(options, "cut");
    link.loss = options_real(options, "loss", 1);
    link.delay_ns =
        (int64_t)(options_real(options, "delay-ms", MAX_DELAY_MS) * 1e6);
    link.ns_per_byte = mbit ? 8000 / MAX(mbit, 0.001) : 0;
    if (has_a != has_b || (mbit && !has_a)) {
        options_refuse(options, "give the MACs of both ends, as a= and b=");
    } else if (has_a && !memcmp(link.ends.from, link.ends.to, RDMA_MAC_BYTES)) {
        options_refuse(options, "a link is between two different MACs");
    } else if (has_a && g_hash_table_size(sw->links->pairs) >= MAX_LINKS) {
        options_refuse(options, "too many pairs: set all links first, which "
                                "forgets them");
    }
    error = options_finish(options);
    if (error) {
        return error;
    }
    if (has_a) {
        set_pair(sw->links, link);
    } else {
        g_hash_table_remove_all(sw->links->pairs);
        sw->links->others = link;
    }
    sw->impaired = is_impaired(&sw->links->others) ||
                   g_hash_table_find(sw->links->pairs, entry_is_impaired, NULL);
    switch_update_watched(sw);
    return NULL;
}
