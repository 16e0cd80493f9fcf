/*
 * Hostile clients of rdmacm-mux's router, on real sockets. The adapter is a
 * queue that the script empties. Client 0 is honest, and its GID must stay its
 * own.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <infiniband/umad_types.h>
#include <sys/socket.h>
#include <unistd.h>

#include "contrib/rdmacm-mux/mux.h"
#include "fuzz.h"

#define CLIENTS 3
#define GIDS 8

typedef struct Sending {
    RdmaMuxRecord record;
    void (*sent)(void *opaque, const RdmaMuxRecord *record, int error);
    void *opaque;
} Sending;

struct MuxAdapter {
    GQueue sendings;
};

static RdmaGid gid_for(uint8_t index)
{
    return index % 2 ? (RdmaGid){ { 0x20, 0x01, 0x0d, 0xb8, [15] = index } } :
                       (RdmaGid){ { [10] = 0xff, 0xff, 192, 0, 2, index + 1 } };
}

void mux_log(const char *format G_GNUC_UNUSED, ...)
{
}

/* Every MAD that is passed on comes by here. The honest client sends none. */
void mux_log_mad(const RdmaGid *from, const RdmaGid *to G_GNUC_UNUSED,
                 const uint8_t *mad, const char *fate G_GNUC_UNUSED)
{
    RdmaGid honest = gid_for(0);

    g_assert_false(rdma_gid_equal(from, &honest));
    g_assert_cmpuint(mad[offsetof(struct umad_hdr, mgmt_class)], ==,
                     UMAD_CLASS_CM);
}

bool mux_addresses_claim(MuxAddresses *addresses G_GNUC_UNUSED,
                         const RdmaGid *gid G_GNUC_UNUSED)
{
    g_assert_not_reached();
}

void mux_addresses_release(MuxAddresses *addresses G_GNUC_UNUSED,
                           const RdmaGid *gid G_GNUC_UNUSED)
{
    g_assert_not_reached();
}

void mux_adapter_send(MuxAdapter *adapter, const RdmaMuxRecord *record,
                      void (*sent)(void *opaque, const RdmaMuxRecord *record,
                                   int error),
                      void *opaque)
{
    Sending sending = { *record, sent, opaque };

    g_assert_cmpuint(record->mad_length, <=, sizeof(record->mad));
    g_queue_push_tail(&adapter->sendings, g_memdup2(&sending, sizeof(sending)));
}

static bool finish_sending(MuxAdapter *adapter, int error)
{
    g_autofree Sending *sending = g_queue_pop_head(&adapter->sendings);

    if (sending) {
        sending->sent(sending->opaque, &sending->record, error);
    }
    return sending;
}

static void serve(void)
{
    while (g_main_context_iteration(NULL, false)) {
    }
}

static int connect_client(MuxRouter *router)
{
    int fds[2];

    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds));
    mux_router_add_client(router, fds[1]);
    return fds[0];
}

static void send_record(FuzzInput *in, int fd)
{
    RdmaMuxRecord record = { .operation = fuzz_pick(in, 3),
                             .mad_length = RDMA_MUX_MAD_BYTES,
                             .mad = { UMAD_BASE_VERSION, UMAD_CLASS_CM, 2,
                                      UMAD_METHOD_SEND } };
    RdmaGid peer = gid_for(fuzz_pick(in, GIDS));
    uint32_t how = fuzz_pick(in, 32);

    record.gid = gid_for(fuzz_pick(in, GIDS));
    memcpy(record.umad.addr.gid, &peer, sizeof(peer));
    for (uint32_t i = 0; i < how % 4; i++) {
        fuzz_damage(in, &record,
                    offsetof(RdmaMuxRecord, mad) + sizeof(struct umad_hdr));
    }
    send(fd, &record,
         how / 4 == 7 ? fuzz_pick(in, sizeof(record)) : sizeof(record),
         MSG_NOSIGNAL);
}

/* Asking again for one's own GID succeeds. */
static void expect_registration(int fd)
{
    RdmaMuxRecord record = { .operation = RDMA_MUX_REGISTER_GID,
                             .gid = gid_for(0) };

    g_assert_cmpint(write(fd, &record, sizeof(record)), ==, sizeof(record));
    do {
        serve();
        g_assert_cmpint(read(fd, &record, sizeof(record)), ==, sizeof(record));
    } while (record.type != RDMA_MUX_RESPONSE);
    g_assert_cmpuint(record.status, ==, RDMA_MUX_OK);
}

void fuzz_mux(FuzzInput *in)
{
    MuxAdapter adapter = { G_QUEUE_INIT };
    MuxRouter router;
    int fds[CLIENTS];

    mux_router_init(&router);
    router.adapter = &adapter;
    for (int i = 0; i < CLIENTS; i++) {
        fds[i] = connect_client(&router);
    }
    expect_registration(fds[0]);
    while (in->left) {
        uint32_t choice = fuzz_pick(in, 16);
        int *fd = &fds[1 + choice % 2];

        if (choice < 10) {
            send_record(in, *fd);
        } else if (choice < 12) {
            serve();
        } else if (choice < 14) {
            finish_sending(&adapter, choice % 2 ? EHOSTUNREACH : 0);
        } else {
            close(*fd);
            *fd = connect_client(&router);
        }
    }
    expect_registration(fds[0]);
    mux_router_destroy(&router);
    while (finish_sending(&adapter, 0)) {
    }
    for (int i = 0; i < CLIENTS; i++) {
        close(fds[i]);
    }
    serve();
}
