/*
 * Either end of a connection between a device and rdmacm-mux. It never blocks.
 *
 * Any thread may call it, as each stream has its own lock. The handler runs in
 * the stream's main context.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef MUX_STREAM_H
#define MUX_STREAM_H

#include "mux_protocol.h"

/* With this many records waiting for the other end, MADs are dropped. */
#define RDMA_MUX_MAD_BACKLOG 1024
/* With this many, the other end counts as dead. */
#define RDMA_MUX_MAX_BACKLOG 4096

typedef struct RdmaMuxStream RdmaMuxStream;

/*
 * Runs in the stream's context. A NULL record means that the stream has closed.
 */
typedef void RdmaMuxHandler(void *opaque, RdmaMuxStream *stream,
                            const RdmaMuxRecord *record);

/* Takes the socket. Any thread may make these calls, and so may the handler. */
RdmaMuxStream *rdma_mux_stream_new(int fd, GMainContext *context,
                                   RdmaMuxHandler *handler, void *opaque);
void rdma_mux_stream_free(RdmaMuxStream *stream);
/* Returns false if the record was dropped. */
bool rdma_mux_stream_send(RdmaMuxStream *stream, const RdmaMuxRecord *record);
/* Ends the connection. The handler then gets its NULL record. */
void rdma_mux_stream_shut_down(RdmaMuxStream *stream);

#endif
