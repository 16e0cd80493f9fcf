/*
 * Hostile callers in the same-host link's directory, on real sockets. The
 * script stands in for the link's thread, so that a finding can be run again.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/mman.h>

#include "fuzz.h"
#include "hw/rdma/core/engine/rdma_engine.h"
#include "hw/rdma/core/engine/rdma_polling.h"
#include "hw/rdma/fabric/fabric_connection.h"
#include "hw/rdma/soft/soft_state.h"

#define CALLERS 4
#define MAX_DESCRIPTORS 3
#define GREETING_BYTES 20
#define MAC_END 16
#define RINGS_BYTES (FABRIC_RINGS * sizeof(FabricMemory))

static int make_ring(FuzzInput *in)
{
    static const size_t sizes[] = { RINGS_BYTES, RINGS_BYTES - 1, 0,
                                    2 * RINGS_BYTES };
    uint32_t how = fuzz_pick(in, 256);
    FabricSlot slot = { .header = { .stamp = 1, .packets = 1 } };
    int ring = how / 64 == 3 ? open("/dev/zero", O_RDWR) :
                               memfd_create("ring", MFD_ALLOW_SEALING);

    if (how / 64 != 3) {
        size_t size = sizes[how % 4];
        uint32_t seals = (how / 4 % 16) ^ F_SEAL_SHRINK;

        fuzz_damage(in, &slot, sizeof(slot));
        g_assert_no_errno(
            pwrite(ring, &slot, sizeof(slot), offsetof(FabricMemory, slots)));
        g_assert_no_errno(ftruncate(ring, size));
        g_assert_no_errno(fcntl(ring, F_ADD_SEALS, seals));
    }
    return ring;
}

static void serve(Fabric *fabric)
{
    rdma_epoll_dispatch(fabric->epoll, 0);
}

/* Then it shrinks its rings, if it can. */
static void greet(FuzzInput *in, int fd, Fabric *fabric)
{
    char text[32] = "pvrdma\0\0\2\0RT\0\0\0\0\2";
    uint32_t count =
        (1 + fuzz_pick(in, MAX_DESCRIPTORS + 1)) % (MAX_DESCRIPTORS + 1);
    uint64_t control[CMSG_SPACE(MAX_DESCRIPTORS * sizeof(int)) /
                     sizeof(uint64_t)] = { 0 };
    struct msghdr message = {
        .msg_iov = &(struct iovec){ text, GREETING_BYTES ^
                                              fuzz_pick(in, sizeof(text)) },
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = CMSG_SPACE(count * sizeof(int)),
    };
    int rings[MAX_DESCRIPTORS];

    text[MAC_END - 1] = (char)fuzz_pick(in, CALLERS);
    fuzz_damage(in, text, GREETING_BYTES);
    for (uint32_t i = 0; i < count; i++) {
        rings[i] = make_ring(in);
    }
    *(struct cmsghdr *)control =
        (struct cmsghdr){ .cmsg_len = CMSG_LEN(count * sizeof(int)),
                          .cmsg_level = SOL_SOCKET,
                          .cmsg_type = SCM_RIGHTS };
    memcpy(CMSG_DATA((struct cmsghdr *)control), rings, count * sizeof(int));
    sendmsg(fd, &message, MSG_NOSIGNAL);
    serve(fabric);
    for (uint32_t i = 0; i < count; i++) {
        G_GNUC_UNUSED int refused = ftruncate(rings[i], 0);

        close(rings[i]);
    }
    rdma_fabric_lock(fabric);
    rdma_polling_host_turn(((SoftShm *)fabric->owner)->dev);
    rdma_fabric_unlock(fabric);
    serve(fabric);
}

static int call(FuzzInput *in, Fabric *fabric)
{
    uint8_t mac[RDMA_MAC_BYTES] = { 0x52, 0x54, [5] = fuzz_pick(in, CALLERS) };
    int fds[2];

    g_assert_no_errno(
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, fds));
    rdma_fabric_connect(fabric, fds[1], fuzz_pick(in, 2) ? mac : NULL, false);
    return fds[0];
}

void fuzz_greeting(FuzzInput *in)
{
    unsigned descriptors = count_descriptors();
    g_autofree char *directory = g_dir_make_tmp("fabric-XXXXXX", NULL);
    int callers[CALLERS];
    Fabric *fabric;
    Sim *sim;

    sim_properties.copies_once[0] = true;
    sim = sim_new(&sim_real_world, 0, NULL, directory);
    sim_properties.copies_once[0] = false;
    fabric = rdma_soft_of(sim_device(&sim->nodes[0]))->shm.fabric;
    g_mutex_unlock(&sim->lock);
    rdma_engine_stop(sim_device(&sim->nodes[0])->engine);
    g_mutex_lock(&sim->lock);
    driver_probe(&sim->nodes[0], PVRDMA_ABI_VERSION);
    g_mutex_unlock(&sim->lock);
    for (int i = 0; i < CALLERS; i++) {
        callers[i] = call(in, fabric);
    }
    while (in->left) {
        uint32_t choice = fuzz_pick(in, 2 * CALLERS);
        int *fd = &callers[choice % CALLERS];

        if (choice / CALLERS) {
            close(*fd);
            *fd = call(in, fabric);
        } else {
            greet(in, *fd, fabric);
        }
    }
    for (int i = 0; i < CALLERS; i++) {
        close(callers[i]);
    }
    g_mutex_lock(&sim->lock);
    sim_free(sim);
    g_assert_no_errno(g_rmdir(directory));
    g_assert_cmpuint(count_descriptors(), ==, descriptors);
}
