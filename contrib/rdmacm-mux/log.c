/*
 * Lines on standard error, where a terminal or the journal takes them.
 *
 * Every file calls it, in the main loop. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <infiniband/umad_cm.h>
#include <infiniband/umad_types.h>

#include "mux.h"

#define LINES_PER_PERIOD 200
#define PERIOD_US (10 * G_USEC_PER_SEC)

static bool log_each_mad;

void mux_log_set_verbose(bool verbose)
{
    log_each_mad = verbose;
}

void mux_log(const char *format, ...)
{
    static int64_t period_end;
    static unsigned lines;
    g_autofree char *message = NULL;
    va_list args;

    if (g_get_monotonic_time() >= period_end) {
        period_end = g_get_monotonic_time() + PERIOD_US;
        lines = 0;
    }
    if (!log_each_mad && ++lines > LINES_PER_PERIOD) {
        return;
    }
    va_start(args, format);
    message = g_strdup_vprintf(format, args);
    va_end(args);
    g_printerr("rdmacm-mux: %s%s\n", message,
               lines == LINES_PER_PERIOD ? " (silent for a few seconds now)" :
                                           "");
}

void mux_log_mad(const RdmaGid *from, const RdmaGid *to, const uint8_t *mad,
                 const char *fate)
{
    static const char *const names[] = {
        "REQ",      "MRA",      "REJ", "REP", "RTU", "DREQ", "DREP",
        "SIDR_REQ", "SIDR_REP", "LAP", "APR", "SAP", "SPR",
    };
    struct umad_hdr header;
    unsigned index;

    if (log_each_mad) {
        memcpy(&header, mad, sizeof(header));
        index = GUINT16_FROM_BE(header.attr_id) - UMAD_CM_ATTR_REQ;
        mux_log("%s from %s to %s: %s",
                index < G_N_ELEMENTS(names) ? names[index] : "MAD",
                rdma_gid_text(from).text, rdma_gid_text(to).text, fate);
    }
}
