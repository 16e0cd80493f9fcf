/*
 * The QMP socket, its commands and its events.
 *
 * The main thread calls it, unless a function says otherwise.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_MONITOR_H
#define SERVER_MONITOR_H

#include <json-c/json.h>

#include "hw/rdma/address/rdma_gid.h"
#include "state.h"

typedef struct MonitorAnswer {
    json_object *result; /* NULL: an empty object */
    const char *error_class; /* NULL: GenericError */
} MonitorAnswer;

/* Takes the arguments. Returns NULL, or a message that the caller frees. */
typedef char *MonitorRun(Server *server, const char *command,
                         Options *arguments, MonitorAnswer *answer);

/* On failure, sets *error to a message that the caller frees. */
Monitor *monitor_new(Server *server, MonitorRun *run, char **error);
void monitor_free(Monitor *monitor);

void monitor_announce_removal(Monitor *monitor, const char *name);
/* From any thread. */
void monitor_announce_gid(Monitor *monitor, const char *interface,
                          const RdmaGid *gid, bool bound);

#endif
