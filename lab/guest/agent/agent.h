/*
 * What the parts of lab-agent share.
 *
 * Each message is a kind, a 16-bit little-endian length, and that many bytes.
 * pvrdma_lab/shell.py is the other end.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef AGENT_H
#define AGENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HEADER_BYTES 3
#define OUTPUT_BYTES 16384

enum {
    /* From the lab. */
    RUN = 'R',
    RUN_ON_TERMINAL = 'T',
    INPUT = 'I', /* an empty one ends it */
    WINDOW = 'W',
    SIGNAL = 'S',
    MULTIPLEX = 'M',
    /* To the lab. */
    BOOTED = 'B',
    TOOK_INPUT = 'A', /* it waits for this before it sends more */
    OUTPUT = 'O',
    ERRORS = 'E',
    EXITED = 'X',
    /* After MULTIPLEX. Each starts with a stream's number. */
    OPEN = 'o',
    DATA = 'd',
    CREDIT = 'c',
    CLOSE = 'x',
};

typedef struct __attribute__((packed)) Message {
    uint8_t kind;
    uint16_t length;
    char data[UINT16_MAX + 1];
} Message;

/* messages.c. The last three return false if the other end has gone. */
void check(bool succeeded, const char *what);
bool write_all(int fd, const void *data, size_t len);
bool receive(int fd, Message *message);
bool say(int fd, uint8_t kind, const void *data, uint16_t length);

/* command.c. Each runs what comes on the descriptor, until it closes. */
void serve_commands(int fd);
/* streams.c */
void serve_streams(int fd);

/* files.c */
void refresh_files(void);
/* Before a migration. Prints those that it cannot keep. */
void keep_deleted_files(void);

/* remote.c */
void serve_network(void);
int remote_shell(char **arguments);

#endif
