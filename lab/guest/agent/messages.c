/*
 * The agent's messages, on a serial port or a socket.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent.h"

void check(bool succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(UINT8_MAX);
    }
}

static bool transfer(int fd, char *data, size_t len, bool out)
{
    for (ssize_t part; len; data += part, len -= part) {
        part = out ? write(fd, data, len) : read(fd, data, len);
        if (part <= 0) {
            return false;
        }
    }
    return true;
}

bool write_all(int fd, const void *data, size_t len)
{
    return transfer(fd, (char *)data, len, true);
}

bool receive(int fd, Message *message)
{
    if (!transfer(fd, (char *)message, HEADER_BYTES, false)) {
        return false;
    }
    message->data[message->length] = 0;
    return transfer(fd, message->data, message->length, false);
}

bool say(int fd, uint8_t kind, const void *data, uint16_t length)
{
    static Message message;

    message.kind = kind;
    message.length = length;
    memcpy(message.data, data, length);
    return write_all(fd, &message, HEADER_BYTES + length);
}
