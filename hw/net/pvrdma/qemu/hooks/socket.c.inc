/* SPDX-License-Identifier: GPL-2.0-or-later */

ssize_t net_socket_receive_whole(NetClientState *nc, const uint8_t *buf,
                                 size_t size)
{
    return qemu_receive_whole(nc, buf, size, net_socket_receive,
                              &DO_UPCAST(NetSocketState, nc, nc)->send_index);
}
