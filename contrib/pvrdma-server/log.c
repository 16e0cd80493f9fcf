/*
 * The server's messages, on standard error.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "log.h"

#include <stdio.h>

void log_message(const char *subject, const char *format, ...)
{
    g_autofree char *message = NULL;
    va_list args;

    va_start(args, format);
    message = g_strdup_vprintf(format, args);
    va_end(args);
    (void)fprintf(stderr, "pvrdma-server: %s%s%s\n", subject ?: "",
                  subject ? ": " : "", message);
}
