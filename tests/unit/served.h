/*
 * pvrdma-server in a thread of the test's own process, with a simulation's VMs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVED_H
#define SERVED_H

#include <json-c/json.h>

#include "fixture.h"
#include "tests/driver/vfio_client.h"

typedef struct Served Served;

/* The properties are members of a JSON object, each after a comma. */
Served *served_new(const char *properties);
void served_free(Served *served);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Served, served_free)

/* The next line from a monitor's socket. It lasts until the next call. */
json_object *served_read(Served *served, int monitor);
/* The same for the answer to a command, whose arguments may use ' for ". */
json_object *served_ask(Served *served, const char *command, const char *format,
                        ...) G_GNUC_PRINTF(3, 4);
/* The text at a JSON pointer, such as "/return/0/id", or NULL. */
const char *served_text(json_object *answer, const char *pointer);
void served_expect_success(json_object *answer);
void served_await_event(Served *served, const char *name);
uint64_t served_stat(Served *served, int node, const char *name);
bool served_has_logged(const char *text);

/* Connected through the same-host link. */
Pair *served_pair(Served *served);

#endif
