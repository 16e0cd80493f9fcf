/* SPDX-License-Identifier: GPL-2.0-or-later */

int net_dgram_take_fd(NetClientState *nc, struct sockaddr_storage *peer,
                   socklen_t *peer_len)
{
    NetDgramState *s = DO_UPCAST(NetDgramState, nc, nc);

    if (!s->read_poll) {
        return -1;
    }
    *peer_len = s->dest_addr ? s->dest_len : 0;
    if (s->dest_addr) {
        memcpy(peer, s->dest_addr, s->dest_len);
    }
    net_dgram_read_poll(s, false);
    return s->fd;
}

void net_dgram_return_fd(NetClientState *nc)
{
    net_dgram_read_poll(DO_UPCAST(NetDgramState, nc, nc), true);
}
