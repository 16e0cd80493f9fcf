/*
 * Bytes that wait for a reader, so that a slow one holds nobody else back.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "outbox.h"

#include <errno.h>
#include <glib-unix.h>

void outbox_init(Outbox *outbox, int fd, void (*drained)(void *opaque),
                 void *opaque)
{
    *outbox = (Outbox){ .fd = fd,
                        .bytes = g_string_new(NULL),
                        .drained = drained,
                        .opaque = opaque };
}

static void flush(Outbox *outbox)
{
    ssize_t done = write(outbox->fd, outbox->bytes->str + outbox->sent,
                         outbox_waiting(outbox));

    outbox->failed |= done < 0 && errno != EAGAIN;
    outbox->sent +=
        outbox->failed ? outbox_waiting(outbox) : (size_t)MAX(done, 0);
    if (outbox->sent >= outbox_waiting(outbox)) {
        g_string_erase(outbox->bytes, 0, (ssize_t)outbox->sent);
        outbox->sent = 0;
    }
}

void outbox_destroy(Outbox *outbox)
{
    if (outbox->source) {
        g_source_remove(outbox->source);
        flush(outbox);
    }
    g_string_free(outbox->bytes, true);
}

static gboolean writable(int fd G_GNUC_UNUSED,
                         GIOCondition condition G_GNUC_UNUSED, void *opaque)
{
    Outbox *outbox = opaque;

    flush(outbox);
    if (outbox_waiting(outbox)) {
        return G_SOURCE_CONTINUE;
    }
    outbox->source = 0;
    outbox->drained(outbox->opaque);
    return G_SOURCE_REMOVE;
}

void outbox_add(Outbox *outbox, const void *data, size_t len)
{
    g_string_append_len(outbox->bytes, data, (ssize_t)len);
    if (!outbox->source) {
        outbox->source = g_unix_fd_add(outbox->fd, G_IO_OUT, writable, outbox);
    }
}
