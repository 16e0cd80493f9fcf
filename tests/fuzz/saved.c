/*
 * Hostile saved state: a busy device's own, damaged. Whatever loads is then
 * used.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fuzz.h"

/* The objects come last, behind the GID table. */
#define OBJECT_BYTES 1024U

static void edit(FuzzInput *in, GByteArray *state)
{
    uint32_t span =
        fuzz_pick(in, 4) ? MIN(state->len, OBJECT_BYTES) : state->len;
    uint32_t at = state->len - 1 - fuzz_pick(in, span), after = state->len - at;
    uint32_t longer = fuzz_pick(in, 10);

    /* Numbers vary in length, so one byte gives way to several. */
    g_byte_array_set_size(state, state->len + longer);
    memmove(state->data + at + longer, state->data + at, after);
    fuzz_fill(in, state->data + at, longer + 1);
    for (uint32_t i = 0; i < longer; i++) {
        state->data[at + i] |= 0x80;
    }
}

static void load_damaged(Scene *scene, SimNode *node)
{
    GByteArray *state = g_bytes_unref_to_array(sim_save(node));
    g_autoptr(GBytes) damaged = NULL;
    uint32_t how = fuzz_pick(scene->in, 8);

    for (uint32_t i = 0; i <= how % 4; i++) {
        edit(scene->in, state);
    }
    damaged = g_byte_array_free_to_bytes(state);
    g_free(sim_load(node, damaged, NULL, how / 4));
    pvrdma_clear_faults(node->pv, 0);
    sim_resume(node);
}

void fuzz_saved(FuzzInput *in)
{
    Scene scene;

    scene_begin(&scene, in, ON_NETDEV);
    scene.secrets_are_safe = false;
    while (in->left) {
        uint32_t choice = fuzz_pick(in, 8);

        if (choice < 6) {
            scene_behave(&scene);
        } else {
            load_damaged(&scene, scene.ends[choice % 2]->node);
        }
    }
    scene_end(&scene);
}
