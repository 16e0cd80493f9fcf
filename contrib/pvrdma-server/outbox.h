/*
 * Bytes that wait for a reader, so that a slow one holds nobody else back.
 *
 * The main thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_OUTBOX_H
#define SERVER_OUTBOX_H

#include <glib.h>
#include <stdbool.h>

typedef struct Outbox {
    int fd; /* stays its owner's, and does not block */
    GString *bytes;
    size_t sent;
    unsigned source;
    bool failed;
    /* Called when all is written, or on failure. May destroy the outbox. */
    void (*drained)(void *opaque);
    void *opaque;
} Outbox;

void outbox_init(Outbox *outbox, int fd, void (*drained)(void *opaque),
                 void *opaque);
/* Writes what the descriptor will still take. */
void outbox_destroy(Outbox *outbox);
void outbox_add(Outbox *outbox, const void *data, size_t len);

static inline size_t outbox_waiting(const Outbox *outbox)
{
    return outbox->bytes->len - outbox->sent;
}

#endif
