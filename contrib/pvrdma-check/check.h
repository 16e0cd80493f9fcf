/*
 * pvrdma-check: what its files share.
 *
 * The main process has one thread, and takes no lock. It only reads the
 * adapter's attributes; all that makes an object runs in a child.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef CHECK_H
#define CHECK_H

#include <json.h>

#include "hw/rdma/mux/host_port.h"

typedef enum CheckStatus {
    CHECK_PASSED,
    CHECK_WARNING,
    CHECK_FAILED,
    CHECK_SKIPPED,
    CHECK_STATUS_COUNT,
} CheckStatus;

/* report.c. It prints text as results come, or JSON at the end. */
void report_begin(bool as_json);
/* These two take the value. */
void report_adapter(const char *name, json_object *value);
void report_offer(const char *name, json_object *value);
void report_check(const char *name, CheckStatus status, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
void report_test(const char *name, CheckStatus status, const char *detail,
                 int64_t milliseconds);
/* For the latest check or test. */
void report_fix(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* For a command in a fix. The caller frees it. */
char *shell_word(const char *text);
/* Returns whether nothing failed. */
bool report_end(void);

/* host.c: settings, which it only reads. */
bool may_lock_enough_memory(void);
void check_locked_memory(void);
void check_connection_manager(const RdmaHostPort *port);

/* network.c: the same. These three return whether tests can run. */
bool check_link(const RdmaHostPort *port);
bool check_mtu(const RdmaHostPort *port);
/* Chooses an IPv4 and an IPv6 address, or the same one twice. */
bool check_gids(const RdmaHostPort *port, RdmaGid addresses[2]);
void check_arp(const RdmaHostPort *port);

/* child.c */
typedef struct ChildResult {
    bool succeeded;
    char *output; /* its standard error, and how it ended; the caller frees */
} ChildResult;

/* Runs the function in a new process, for a limited time. */
ChildResult child_run(void (*function)(void));
/* Zeroed memory, in which children leave their answers. */
void *child_share(size_t bytes);

/* self_tests.c. Each holds for the children that start after it. */
void self_tests_record(void);
void self_tests_reuse(void);

/* conformance.c */
typedef struct CheckTarget {
    const char *device;
    uint8_t port;
    const char *interface;
    const char *tests; /* how their names start */
    RdmaGid addresses[2];
    bool soft_roce;
    bool trusts_guest;
} CheckTarget;

bool any_test_starts_with(const char *start);
/* Starts the device, and reports its offer. Returns false if it cannot. */
bool check_device(const CheckTarget *target);
/* After that. */
void check_conformance(const CheckTarget *target);

#endif
