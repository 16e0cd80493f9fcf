/*
 * Hostile frames, amid the traffic of connected QPs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fuzz.h"

#define HEADER_BYTES 112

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
        roce_set_icrc(frame, len);
    }
    if (how / 4 == 7) {
        len = 1 + fuzz_pick(in, len);
    }
    exact = g_memdup2(frame, len);
    pvrdma_set_vm_stopped(node->pv, how / 4 == 6);
    sim_deliver(node, exact, len);
    sim_resume(node);
}

void fuzz_wire(FuzzInput *in)
{
    Scene scene;

    scene_begin(&scene, in, ON_NETDEV, NULL);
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
