/*
 * Hostile frames, amid the traffic of connected QPs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fuzz.h"
#include "hw/rdma/roce/roce_offload.h"

#define HEADER_BYTES 112

/* As a tap gives it, with the frame's payload cut into segments of any size. */
static void send_gso_frame(FuzzInput *in, SimNode *node, const uint8_t *frame,
                           size_t len)
{
    size_t total = ROCE_VIRTIO_HEADER_BYTES + len;
    g_autofree uint8_t *packet = g_malloc0(total);

    memcpy(packet + ROCE_VIRTIO_HEADER_BYTES, frame, len);
    roce_seal_gso_frame(packet, ROCE_VIRTIO_HEADER_BYTES, total,
                        32 + fuzz_pick(in, 1024));
    fuzz_damage(in, packet, MIN(total, HEADER_BYTES));
    pvrdma_port_receive(node->pv, packet, ROCE_VIRTIO_HEADER_BYTES, total);
    g_ptr_array_set_size(node->passed, 0);
}

static void send_frame(Scene *scene, int side)
{
    FuzzInput *in = scene->in;
    SimNode *node = scene->ends[side]->node;
    uint8_t frame[FRAME_BYTES];
    size_t len = forge(scene->ends[!side], scene->ends[side],
                       scene_packet(scene, side), frame);
    uint32_t how = fuzz_pick(in, 32);
    g_autofree uint8_t *exact = NULL;
    RocePacket pkt;

    for (uint32_t i = 0; i < how % 4; i++) {
        fuzz_damage(in, frame, MIN(len, HEADER_BYTES));
    }
    /* A bad ICRC would hide all else. */
    if (roce_recognise(frame, len, &pkt)) {
        sim_set_icrc(frame, len);
        if (how / 4 == 5) {
            send_gso_frame(in, node, frame, len);
        }
    }
    if (how / 4 == 7) {
        len = 1 + fuzz_pick(in, len);
    }
    exact = g_memdup2(frame, len);
    pvrdma_set_vm_stopped(node->pv, how / 4 == 6);
    sim_deliver(node, exact, len);
    /* The guest that sent it may say anything. */
    if (how / 4 == 4) {
        pvrdma_port_transmit(scene->ends[!side]->node->pv,
                             &(struct iovec){ exact, len }, 1, 0);
    }
    sim_resume(node);
}

void fuzz_wire(FuzzInput *in)
{
    Scene scene;

    scene_begin(&scene, in, ON_NETDEV);
    while (in->left) {
        uint32_t choice = fuzz_pick(in, 4);

        if (choice < 2) {
            scene_behave(&scene);
        } else {
            send_frame(&scene, (int)choice % 2);
        }
    }
    scene_end(&scene);
}
