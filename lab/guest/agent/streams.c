/*
 * Many streams on one serial port, each with a process that serves commands.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent.h"

#define STREAMS 256
/* Messages that may wait for a slow reader, without holding others back. */
#define FIRST_CREDIT 16
/* More than a client sends before it waits, so that a write never blocks. */
#define SOCKET_BYTES (4 << 20)

static struct {
    int fd; /* 0 when closed */
    unsigned credit;
} streams[STREAMS];

static void open_stream(uint8_t number)
{
    int ends[2], room = SOCKET_BYTES;

    check(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "socket");
    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof(room));
    if (!fork()) {
        close_range(STDERR_FILENO + 1, ends[1] - 1, 0);
        closefrom(ends[1] + 1);
        serve_commands(ends[1]);
        exit(0);
    }
    close(ends[1]);
    streams[number].fd = ends[0];
    streams[number].credit = FIRST_CREDIT;
}

/* The lab may use the number again once it has this answer. */
static void close_stream(int port, uint8_t number)
{
    close(streams[number].fd);
    streams[number].fd = 0;
    say(port, CLOSE, &number, sizeof(number));
}

static void obey(int port)
{
    static Message message;
    uint8_t number;

    check(receive(port, &message), "the lab has gone");
    number = message.data[0];
    if (message.kind == OPEN) {
        open_stream(number);
    } else if (message.kind == CREDIT) {
        streams[number].credit++;
    } else if (message.kind == DATA && streams[number].fd) {
        write_all(streams[number].fd, message.data + 1, message.length - 1);
    } else if (message.kind == CLOSE && streams[number].fd) {
        close_stream(port, number);
    }
}

static void pass_on(int port, uint8_t number)
{
    uint8_t data[2 * OUTPUT_BYTES];
    ssize_t got = read(streams[number].fd, data + 1, sizeof(data) - 1);

    data[0] = number;
    if (got > 0) {
        streams[number].credit--;
        say(port, DATA, data, got + 1);
    } else {
        close_stream(port, number);
    }
}

void serve_streams(int fd)
{
    check(signal(SIGCHLD, SIG_IGN) != SIG_ERR, "signal");
    for (;;) {
        struct pollfd waits[STREAMS + 1] = { [STREAMS] = { fd, POLLIN, 0 } };

        for (int i = 0; i < STREAMS; i++) {
            waits[i].fd =
                streams[i].fd && streams[i].credit ? streams[i].fd : -1;
            waits[i].events = POLLIN;
        }
        check(poll(waits, STREAMS + 1, -1) > 0, "poll");
        for (int i = 0; i < STREAMS; i++) {
            if (waits[i].revents) {
                pass_on(fd, i);
            }
        }
        if (waits[STREAMS].revents) {
            obey(fd);
        }
    }
}
