/*
 * The server's messages, on standard error.
 *
 * Any thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_LOG_H
#define SERVER_LOG_H

#include <glib.h>

/* The subject is a VM's or a port's name, or NULL. */
void log_message(const char *subject, const char *format, ...)
    G_GNUC_PRINTF(2, 3);

#endif
