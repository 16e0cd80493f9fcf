/*
 * Either end of a connection between a device and rdmacm-mux. It never blocks.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "mux_stream.h"

#include <errno.h>
#include <unistd.h>

#define RECORD_BYTES sizeof(RdmaMuxRecord)
/* After this many, the context's other streams have their turn. */
#define RECORDS_PER_TURN 32

struct RdmaMuxStream {
    GSource source;
    int fd;
    void *watch;
    RdmaMuxHandler *handler;
    void *opaque;

    /* Only the context's thread uses these. */
    RdmaMuxRecord input[RECORDS_PER_TURN];
    size_t input_bytes;

    GMutex lock;
    GByteArray *output;
    bool wants_room;
    int shut; /* atomic */
};

void rdma_mux_stream_shut_down(RdmaMuxStream *stream)
{
    g_atomic_int_set(&stream->shut, true);
    shutdown(stream->fd, SHUT_RDWR);
}

static bool is_transient(int error)
{
    return error == EAGAIN || error == EINTR;
}

static void write_some(RdmaMuxStream *stream)
{
    GByteArray *output = stream->output;
    ssize_t sent = send(stream->fd, output->data, output->len,
                        MSG_DONTWAIT | MSG_NOSIGNAL);

    /* After an error, what the other end sent before it left is still read. */
    if (sent >= 0 || !is_transient(errno)) {
        g_byte_array_remove_range(output, 0, sent < 0 ? output->len : sent);
    }
    if (stream->wants_room != (output->len > 0)) {
        stream->wants_room = output->len > 0;
        g_source_modify_unix_fd(&stream->source, stream->watch,
                                G_IO_IN | (output->len ? G_IO_OUT : 0));
    }
}

bool rdma_mux_stream_send(RdmaMuxStream *stream, const RdmaMuxRecord *record)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED =
        g_mutex_locker_new(&stream->lock);
    size_t backlog = stream->output->len / RECORD_BYTES;

    if (backlog >= RDMA_MUX_MAD_BACKLOG && record->type == RDMA_MUX_REQUEST &&
        record->operation == RDMA_MUX_MAD) {
        return false;
    }
    if (backlog >= RDMA_MUX_MAX_BACKLOG) {
        rdma_mux_stream_shut_down(stream);
        return false;
    }
    g_byte_array_append(stream->output, (const uint8_t *)record, RECORD_BYTES);
    if (!stream->wants_room) {
        write_some(stream);
    }
    return true;
}

static bool is_open(RdmaMuxStream *stream)
{
    return !g_atomic_int_get(&stream->shut) &&
           !g_source_is_destroyed(&stream->source);
}

/* Returns false at the end of the stream. */
static bool read_some(RdmaMuxStream *stream)
{
    uint8_t *input = (uint8_t *)stream->input;
    ssize_t got =
        recv(stream->fd, input + stream->input_bytes,
             sizeof(stream->input) - stream->input_bytes, MSG_DONTWAIT);
    size_t whole;

    if (got <= 0) {
        return got < 0 && is_transient(errno);
    }
    stream->input_bytes += got;
    whole = stream->input_bytes / RECORD_BYTES;
    for (size_t i = 0; i < whole && is_open(stream); i++) {
        stream->handler(stream->opaque, stream, &stream->input[i]);
    }
    stream->input_bytes %= RECORD_BYTES;
    memmove(input, input + whole * RECORD_BYTES, stream->input_bytes);
    return true;
}

static gboolean dispatch(GSource *source, GSourceFunc callback G_GNUC_UNUSED,
                         void *data G_GNUC_UNUSED)
{
    RdmaMuxStream *stream = (RdmaMuxStream *)source;

    g_mutex_lock(&stream->lock);
    if (stream->wants_room) {
        write_some(stream);
    }
    g_mutex_unlock(&stream->lock);
    if (!(read_some(stream) && is_open(stream)) &&
        !g_source_is_destroyed(source)) {
        stream->handler(stream->opaque, stream, NULL);
        return G_SOURCE_REMOVE;
    }
    return G_SOURCE_CONTINUE;
}

static void finalize(GSource *source)
{
    RdmaMuxStream *stream = (RdmaMuxStream *)source;

    close(stream->fd);
    g_byte_array_unref(stream->output);
    g_mutex_clear(&stream->lock);
}

RdmaMuxStream *rdma_mux_stream_new(int fd, GMainContext *context,
                                   RdmaMuxHandler *handler, void *opaque)
{
    static GSourceFuncs funcs = { .dispatch = dispatch, .finalize = finalize };
    RdmaMuxStream *stream =
        (RdmaMuxStream *)g_source_new(&funcs, sizeof(*stream));

    stream->fd = fd;
    stream->handler = handler;
    stream->opaque = opaque;
    stream->output = g_byte_array_new();
    g_mutex_init(&stream->lock);
    stream->watch = g_source_add_unix_fd(&stream->source, fd, G_IO_IN);
    g_source_attach(&stream->source, context);
    return stream;
}

void rdma_mux_stream_free(RdmaMuxStream *stream)
{
    g_source_destroy(&stream->source);
    g_source_unref(&stream->source);
}
