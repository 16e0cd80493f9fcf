/*
 * A way round a UNIX datagram socket, between two devices. The kernel's work
 * for each datagram is three times the device's, and this has one for a batch.
 *
 * A sender makes a SOCK_SEQPACKET pair, and attaches one end to a frame. Only
 * whoever reads that very datagram gets it. A device accepts with one byte.
 * Any other program reads the frame as ever, and the kernel closes that end. So
 * no frame differs, and nobody can divert another's.
 *
 * It offers once at the start, and again only after it has accepted an offer.
 *
 * rdma_datagrams.c calls it. One thread at a time may send, and one receive.
 * The rest needs both to be excluded. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_bypass.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "rdma_frames.h"
#include "rdma_lock.h"

#define VERSION 1
/* The kernel doubles it, to a QP's window. */
#define BUFFER_BYTES (256 * 1024)

static bool has_option(int fd, int name, int wanted)
{
    int value;

    return !getsockopt(fd, SOL_SOCKET, name, &value,
                       &(socklen_t){ sizeof(value) }) &&
           value == wanted;
}

static void close_if_open(int *fd)
{
    if (*fd >= 0) {
        close(*fd);
        *fd = -1;
    }
}

RdmaBypass *rdma_bypass_new(int datagrams)
{
    RdmaBypass bypass = { .datagrams.fd = datagrams,
                          .invited = true,
                          .out.fd = -1,
                          .offer = -1,
                          .in.fd = -1 };

    if (!has_option(datagrams, SO_DOMAIN, AF_UNIX)) {
        return NULL;
    }
    bypass.epoll = epoll_create1(EPOLL_CLOEXEC);
    if (!rdma_epoll_control(bypass.epoll, EPOLL_CTL_ADD, &bypass.datagrams,
                            EPOLLIN)) {
        close_if_open(&bypass.epoll);
        return NULL;
    }
    return g_memdup2(&bypass, sizeof(bypass));
}

static void watch_for_room(RdmaBypass *bypass, RdmaWatch *watch, bool wanted)
{
    if (watch == &bypass->datagrams) {
        rdma_epoll_control(bypass->epoll, EPOLL_CTL_MOD, watch,
                           EPOLLIN | (wanted ? EPOLLOUT : 0));
    } else if (watch) {
        rdma_epoll_control(bypass->epoll,
                           wanted ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, watch,
                           EPOLLOUT);
    }
}

void rdma_bypass_await_room(RdmaBypass *bypass, bool wanted)
{
    RdmaWatch *watch = !wanted          ? NULL :
                       bypass->accepted ? &bypass->out :
                                          &bypass->datagrams;

    if (watch != bypass->awaited) {
        watch_for_room(bypass, bypass->awaited, false);
        watch_for_room(bypass, watch, true);
        bypass->awaited = watch;
    }
}

static void close_outgoing(RdmaBypass *bypass)
{
    bypass->accepted = false;
    rdma_bypass_await_room(bypass, bypass->awaited);
    close_if_open(&bypass->out.fd);
    close_if_open(&bypass->offer);
}

void rdma_bypass_close_incoming(RdmaBypass *bypass)
{
    rdma_epoll_close(bypass->epoll, &bypass->in);
    bypass->state = RDMA_BYPASS_UNUSED;
}

void rdma_bypass_suspend(RdmaBypass *bypass, bool suspended)
{
    if (suspended) {
        close_outgoing(bypass);
        rdma_bypass_close_incoming(bypass);
    }
    bypass->suspended = suspended;
    RDMA_STORE(bypass->invited, !suspended);
}

void rdma_bypass_free(RdmaBypass *bypass)
{
    rdma_bypass_suspend(bypass, true);
    close(bypass->epoll);
    g_free(bypass);
}

static bool has_offer(RdmaBypass *bypass)
{
    int ends[2];

    if (bypass->out.fd < 0 && RDMA_TAKE(bypass->invited) &&
        !socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) {
        setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){ BUFFER_BYTES },
                   sizeof(int));
        bypass->out.fd = ends[0];
        bypass->offer = ends[1];
    }
    return bypass->offer >= 0;
}

bool rdma_bypass_offer(RdmaBypass *bypass, struct msghdr datagram)
{
    RdmaControl offer = { .header = { .cmsg_len = CMSG_LEN(sizeof(int)),
                                      .cmsg_level = SOL_SOCKET,
                                      .cmsg_type = SCM_RIGHTS } };
    bool sent;

    if (!has_offer(bypass)) {
        return false;
    }
    memcpy(CMSG_DATA(&offer.header), &bypass->offer, sizeof(int));
    datagram.msg_control = &offer;
    datagram.msg_controllen = sizeof(offer);
    sent = sendmsg(bypass->datagrams.fd, &datagram, SEND_FLAGS) >= 0;
    if (sent || errno != EAGAIN) {
        close_if_open(&bypass->offer);
    }
    return sent;
}

bool rdma_bypass_is_open(RdmaBypass *bypass)
{
    if (!bypass->accepted && bypass->out.fd >= 0) {
        uint8_t version = 0;
        ssize_t got = recv(bypass->out.fd, &version, 1, MSG_DONTWAIT);

        bypass->accepted = version >= VERSION;
        if (!bypass->accepted && (got >= 0 || errno != EAGAIN)) {
            close_outgoing(bypass);
        }
    }
    return bypass->accepted;
}

bool rdma_bypass_send(RdmaBypass *bypass, const uint8_t *batch, size_t len)
{
    bool sent = send(bypass->out.fd, batch, len, SEND_FLAGS) >= 0;

    if (!sent && errno != EAGAIN) {
        close_outgoing(bypass);
    }
    return sent;
}

void rdma_bypass_accept(RdmaBypass *bypass, const struct msghdr *datagram)
{
    struct cmsghdr *offer = CMSG_FIRSTHDR(datagram);
    int fd;

    if (!offer || offer->cmsg_level != SOL_SOCKET ||
        offer->cmsg_type != SCM_RIGHTS ||
        offer->cmsg_len != CMSG_LEN(sizeof(fd))) {
        return;
    }
    memcpy(&fd, CMSG_DATA(offer), sizeof(fd));
    if (bypass->suspended || !has_option(fd, SO_DOMAIN, AF_UNIX) ||
        !has_option(fd, SO_TYPE, SOCK_SEQPACKET)) {
        close(fd);
        return;
    }
    rdma_bypass_close_incoming(bypass);
    bypass->in.fd = fd;
    if (rdma_epoll_control(bypass->epoll, EPOLL_CTL_ADD, &bypass->in,
                           EPOLLIN) &&
        send(fd, &(uint8_t){ VERSION }, 1, SEND_FLAGS) == 1) {
        RDMA_STORE(bypass->invited, true);
    } else {
        rdma_bypass_close_incoming(bypass);
    }
}

void rdma_bypass_look_for_first_batch(RdmaBypass *bypass)
{
    if (bypass->in.fd >= 0 && bypass->state == RDMA_BYPASS_UNUSED &&
        poll(&(struct pollfd){ bypass->in.fd, POLLIN, 0 }, 1, 0) > 0) {
        bypass->state = RDMA_BYPASS_BEHIND_DATAGRAMS;
    }
}

bool rdma_bypass_has_turn(RdmaBypass *bypass, bool datagrams_left)
{
    if (bypass->state == RDMA_BYPASS_BEHIND_DATAGRAMS && !datagrams_left) {
        bypass->state = RDMA_BYPASS_IN_USE;
    }
    return bypass->state == RDMA_BYPASS_IN_USE;
}

size_t rdma_bypass_receive(RdmaBypass *bypass, uint8_t *batch, size_t room)
{
    ssize_t got;

    if (bypass->in.fd < 0) {
        return 0;
    }
    got = recv(bypass->in.fd, batch, room, MSG_DONTWAIT | MSG_TRUNC);
    if (got > 0 && (size_t)got <= room) {
        return got;
    }
    if (got >= 0 || errno != EAGAIN) {
        rdma_bypass_close_incoming(bypass);
    }
    return 0;
}

void rdma_bypass_stop_sender(const RdmaBypass *bypass)
{
    shutdown(bypass->in.fd, SHUT_RD);
}
