/*
 * The strict adapter's asynchronous events and completion channels.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <sys/eventfd.h>
#include <unistd.h>

#include "strict_internal.h"

typedef struct ibv_async_event Event;

/* An object is here once for each event that is read and not yet acked. */
static GQueue unacked;

void strict_events_open(StrictEvents *events)
{
    events->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    g_assert_no_errno(events->fd);
}

void strict_events_close(StrictEvents *events)
{
    strict_totals.events -= events->unread.length;
    g_queue_clear_full(&events->unread, g_free);
    close(events->fd);
}

void strict_events_add(StrictEvents *events, enum ibv_event_type type,
                       void *object)
{
    Event event = { .element.cq = object, .event_type = type };

    g_queue_push_tail(&events->unread, g_memdup2(&event, sizeof(event)));
    strict_totals.events++;
    eventfd_write(events->fd, 1);
}

static Event take(StrictEvents *events, GList *link)
{
    g_autofree Event *event = link->data;

    g_queue_delete_link(&events->unread, link);
    eventfd_read(events->fd, &(eventfd_t){ 0 });
    return *event;
}

void strict_events_forget(StrictEvents *events, void *object)
{
    for (GList *link = events->unread.head, *next; link; link = next) {
        next = link->next;
        if (((Event *)link->data)->element.cq == object) {
            take(events, link);
            strict_totals.events--;
        }
    }
    while (g_queue_find(&unacked, object)) {
        strict_wait_for_fall(INT64_MAX);
    }
}

static int get(StrictEvents *events, Event *event)
{
    STRICT_LOCK_GUARD();

    if (!events->unread.head) {
        errno = EAGAIN;
        return -1;
    }
    *event = take(events, events->unread.head);
    g_queue_push_tail(&unacked, event->element.cq);
    return 0;
}

static void ack(void *object)
{
    STRICT_LOCK_GUARD();

    g_assert_true(g_queue_remove(&unacked, object));
    strict_totals.events--;
    strict_total_fell();
}

int ibv_get_async_event(struct ibv_context *context, Event *event)
{
    return get(strict_events_of(context), event);
}

void ibv_ack_async_event(Event *event)
{
    ack(event->element.cq);
}

const char *ibv_event_type_str(enum ibv_event_type event G_GNUC_UNUSED)
{
    return "an event of the model's";
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    STRICT_LOCK_GUARD();
    StrictChannel *channel = STRICT_NEW(StrictChannel);

    strict_events_open(&channel->events);
    channel->base = (struct ibv_comp_channel){ context, channel->events.fd, 0 };
    return &channel->base;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    STRICT_LOCK_GUARD();

    strict_events_close(&((StrictChannel *)channel)->events);
    return strict_free(channel);
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq,
                     void **cq_context)
{
    Event event;

    if (get(&((StrictChannel *)channel)->events, &event)) {
        return -1;
    }
    *cq = event.element.cq;
    *cq_context = (*cq)->cq_context;
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
    while (nevents--) {
        ack(cq);
    }
}
