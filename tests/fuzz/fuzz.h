/*
 * The fuzzers. Each reads its input as a script, so that it reaches deep
 * states, and any input is a valid script.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FUZZ_H
#define FUZZ_H

#include "tests/unit/fixture.h"

/* input.c. An input that has run out gives zeros. */
typedef struct FuzzInput {
    const uint8_t *at;
    size_t left;
} FuzzInput;

typedef void FuzzTarget(FuzzInput *in);
/* NULL if there is none of that name. */
FuzzTarget *fuzz_find_target(const char *name);

void fuzz_fill(FuzzInput *in, void *data, size_t len);
uint32_t fuzz_pick(FuzzInput *in, uint32_t count);
/* Changes one small field, or none. */
void fuzz_damage(FuzzInput *in, void *data, size_t len);

/* scene.c: two connected guests, and a bystanding process in each. */
typedef struct Scene {
    FuzzInput *in;
    Pair *pair;
    End *ends[2];
    uint64_t command_slots[2]; /* the device may overwrite the drivers' own */
    Mr fast[2];
    uint32_t dma_keys[2];
    Mr *secrets[2];
    bool secrets_are_safe; /* not from a guest's own kernel */
} Scene;

/* The last two are as for fixture_choose. */
void scene_begin(Scene *scene, FuzzInput *in, int where, const char *adapter);
/* Checks the bystanders, and that both devices still work after a reset. */
void scene_end(Scene *scene);
/* These assert nothing about the outcome. */
void scene_command(Scene *scene, int side, PvrdmaRequest request);
/* Queues a well-formed request, if there is room, without ringing. */
void scene_queue_send(Scene *scene, int side);
/* One thing that a correct guest or network might do. */
void scene_behave(Scene *scene);
/* A packet that is near what that side's QP expects. */
RocePacket scene_packet(Scene *scene, int side);

/* guest.c. One thing that a guest might do, correct or not. */
void fuzz_guest_step(Scene *scene);

FuzzTarget fuzz_guest, fuzz_wire, fuzz_rings, fuzz_lanes, fuzz_greeting,
    fuzz_saved, fuzz_mux, fuzz_verbs, fuzz_server;

#endif
