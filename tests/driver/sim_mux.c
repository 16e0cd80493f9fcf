/*
 * The devices' way to rdmacm-mux: the real one, or a relay between the two.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <sys/un.h>
#include <unistd.h>

#include "hw/rdma/mux/mux_protocol.h"
#include "hw/rdma/verbs/verbs_backend.h"
#include "sim_internal.h"

const char *sim_mux_path;

static int connect_to(const char *path)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    g_strlcpy(address.sun_path, path, sizeof(address.sun_path));
    g_assert_no_errno(
        connect(fd, (struct sockaddr *)&address, sizeof(address)));
    return fd;
}

void sim_connect_mux(SimNode *node)
{
    int ends[2];

    if (!sim_adapter.name) {
        return;
    }
    if (sim_mux_path) {
        ends[0] = connect_to(sim_mux_path);
    } else {
        g_assert_no_errno(socketpair(
            AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends));
        close(node->mux_relay);
        node->mux_relay = ends[1];
    }
    pvrdma_set_mux(node->pv, ends[0]);
}

bool sim_relay_mad(SimNode *from)
{
    RdmaMuxRecord record;
    RdmaGid source;

    if (from->mux_relay < 0 ||
        read(from->mux_relay, &record, sizeof(record)) != sizeof(record)) {
        return false;
    }
    if (record.operation == RDMA_MUX_MAD) {
        source = record.gid;
        memcpy(&record.gid, record.umad.addr.gid, sizeof(record.gid));
        memcpy(record.umad.addr.gid, &source, sizeof(source));
        send(sim_other(from)->mux_relay, &record, sizeof(record), MSG_NOSIGNAL);
    } else {
        record.type = RDMA_MUX_RESPONSE;
        send(from->mux_relay, &record, sizeof(record), MSG_NOSIGNAL);
    }
    return true;
}
