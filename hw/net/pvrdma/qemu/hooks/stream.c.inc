/* SPDX-License-Identifier: GPL-2.0-or-later */

#if QEMU_VERSION_MAJOR < 11
typedef NetStreamState NetStreamData;
#endif

int net_stream_take_fd(NetClientState *nc)
{
    NetStreamData *d = DO_UPCAST(NetStreamData, nc, nc);

    if (!d->ioc || !d->ioc_read_tag || d->ioc_write_tag || d->send_index ||
        d->rs.state || d->rs.index) {
        return -1;
    }
    g_clear_handle_id(&d->ioc_read_tag, g_source_remove);
    return QIO_CHANNEL_SOCKET(d->ioc)->fd;
}

void net_stream_return_fd(NetClientState *nc, const uint8_t *unread, size_t len)
{
    NetStreamData *d = DO_UPCAST(NetStreamData, nc, nc);

    d->ioc_read_tag =
        qio_channel_add_watch(d->ioc, G_IO_IN, net_stream_send, d, NULL);
    net_fill_rstate(&d->rs, unread, len);
}

ssize_t net_stream_receive_whole(NetClientState *nc, const uint8_t *buf,
                                 size_t size)
{
    return qemu_receive_whole(nc, buf, size, net_stream_receive,
                              &DO_UPCAST(NetStreamData, nc, nc)->send_index);
}
