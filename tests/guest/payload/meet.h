/*
 * How a guest program's two ends learn of each other, over TCP.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef MEET_H
#define MEET_H

#include <arpa/inet.h>
#include <sys/socket.h>

#include "connect.h"

#define TCP_PORT 18600

typedef struct Card {
    Address address;
    uint64_t start;
    uint32_t rkey;
} Card;

static inline int meet(const char *server)
{
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_port = htons(TCP_PORT) };
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    check(fd >= 0, "socket");
    if (server) {
        check(inet_pton(AF_INET, server, &address.sin_addr) == 1 &&
                  !connect(fd, (void *)&address, sizeof(address)),
              "connect");
        return fd;
    }
    check(!setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) &&
              !bind(fd, (void *)&address, sizeof(address)) && !listen(fd, 1),
          "listen");
    return accept(fd, NULL, NULL);
}

/* Also keeps the two ends in step. */
static inline Card exchange(int fd, Card card)
{
    check(send(fd, &card, sizeof(card), 0) == sizeof(card) &&
              recv(fd, &card, sizeof(card), MSG_WAITALL) == sizeof(card),
          "talking to the peer");
    return card;
}

#endif
