/* SPDX-License-Identifier: GPL-2.0-or-later */

ssize_t qemu_receive_whole(NetClientState *nc, const uint8_t *buf, size_t size,
                           NetReceive *receive, const unsigned int *send_index)
{
    GByteArray *begun = *send_index ? g_dataset_get_data(nc, "begun") : NULL;
    ssize_t ret;

    if (begun && (begun->len != size || memcmp(begun->data, buf, size))) {
        if (receive(nc, begun->data, begun->len) == 0) {
            return 0;
        }
    }
    ret = receive(nc, buf, size);
    if (*send_index) {
        g_dataset_set_data_full(
            nc, "begun", g_byte_array_new_take(g_memdup2(buf, size), size),
            (GDestroyNotify)g_byte_array_unref);
    } else if (begun) {
        g_dataset_remove_data(nc, "begun");
    }
    return ret;
}
