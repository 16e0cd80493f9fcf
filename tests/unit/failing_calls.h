/*
 * Makes one of the device's calls to its libraries fail: an allocation, a verb,
 * or a system call of the same-host link's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FAILING_CALLS_H
#define FAILING_CALLS_H

#include <stdbool.h>

/* Counts from now and from 1, in all threads. Returns the count it replaces. */
int fail_call(int nth);
/* Lets all calls through again. Returns whether that one was reached. */
bool call_failed(void);

#endif
