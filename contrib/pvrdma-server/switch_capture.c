/*
 * The switch's frames, as pcap.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "switch_capture.h"

#include <glib-unix.h>

#include "log.h"
#include "outbox.h"

#define MAX_CAPTURES 8
/* A slow reader loses the frames past this. */
#define MAX_WAITING_BYTES (64U << 20)
#define PCAP_MAGIC 0xa1b2c3d4
#define PCAP_ETHERNET 1

typedef struct Capture {
    Switch *sw;
    Outbox outbox;
    bool is_socket;
    unsigned reading;
    bool ending; /* takes no more frames, and goes once the last is whole */
} Capture;

void capture_free(void *opaque)
{
    Capture *capture = opaque;

    g_clear_handle_id(&capture->reading, g_source_remove);
    outbox_destroy(&capture->outbox);
    close(capture->outbox.fd);
    g_free(capture);
}

static void end_if_done(void *opaque)
{
    Capture *capture = opaque;
    Switch *sw = capture->sw;

    if (capture->outbox.failed && !capture->is_socket) {
        log_message(NULL, "the capture has ended, as its file takes no more");
    }
    if (capture->outbox.failed ||
        (capture->ending && !outbox_waiting(&capture->outbox))) {
        g_ptr_array_remove(sw->captures, capture);
        switch_update_watched(sw);
    }
}

static gboolean reader_has_finished(int fd G_GNUC_UNUSED,
                                    GIOCondition condition G_GNUC_UNUSED,
                                    void *opaque)
{
    Capture *capture = opaque;

    capture->reading = 0;
    capture->ending = true;
    end_if_done(capture);
    return G_SOURCE_REMOVE;
}

void switch_capture(Switch *sw, int fd, bool is_socket)
{
    const struct {
        uint32_t magic;
        uint16_t major, minor;
        uint32_t unused[2], longest, link_type;
    } header = {
        PCAP_MAGIC, 2, 4, { 0 }, RDMA_SOCKET_MAX_FRAME, PCAP_ETHERNET
    };
    Capture *capture;

    if (sw->captures->len == MAX_CAPTURES) {
        log_message(NULL, "there are %d captures already", MAX_CAPTURES);
        close(fd);
        return;
    }
    capture = g_new0(Capture, 1);
    capture->sw = sw;
    capture->is_socket = is_socket;
    outbox_init(&capture->outbox, fd, end_if_done, capture);
    outbox_add(&capture->outbox, &header, sizeof(header));
    if (is_socket) {
        capture->reading =
            g_unix_fd_add(fd, G_IO_IN, reader_has_finished, capture);
    }
    g_ptr_array_add(sw->captures, capture);
    switch_update_watched(sw);
}

void captures_add(Switch *sw, const uint8_t *frame, size_t len)
{
    for (unsigned i = 0; i < sw->captures->len; i++) {
        Capture *capture = sw->captures->pdata[i];
        int64_t now = g_get_real_time();
        const uint32_t header[] = { now / G_USEC_PER_SEC, now % G_USEC_PER_SEC,
                                    len, len };

        if (outbox_waiting(&capture->outbox) > MAX_WAITING_BYTES) {
            sw->capture_drops++;
        } else if (!capture->ending) {
            outbox_add(&capture->outbox, header, sizeof(header));
            outbox_add(&capture->outbox, frame, len);
        }
    }
}
