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
    uint32_t keys[2][4]; /* that calls have given; windows at first */
    Mr *pieces[2][2];
    Mr *secrets[2];
    bool secrets_are_safe; /* not from a guest's own kernel */
} Scene;

/* On the soft backend. `where` is as for fixture_choose. */
void scene_begin(Scene *scene, FuzzInput *in, int where);
/* Checks the bystanders, and that both devices still work after a reset. */
void scene_end(Scene *scene);
/* The steps of those two, for a caller that keeps its devices. */
void scene_begin_with(Scene *scene, FuzzInput *in, Driver **drivers);
void scene_check_bystanders(Scene *scene);
void scene_reset_devices(Sim *sim);
/* Gives the two drivers that it has loaded. */
void scene_check_devices(Sim *sim, Driver **drivers);
/* These assert nothing about the outcome. */
void scene_command(Scene *scene, int side, PvrdmaRequest request);
/* Queues a well-formed request, if there is room, without ringing. */
void scene_queue_send(Scene *scene, int side);
/* One thing that a correct guest or network might do. */
void scene_behave(Scene *scene);
/* A packet that is near what that side's QP expects. */
RocePacket scene_packet(Scene *scene, int side);

/* verbs_devices.c. Two drivers, as scene_check_devices leaves them. */
Driver **verbs_devices_take(const TestTarget *target);
/* Lets that much time pass. If any, the threads finish what they can. */
void verbs_devices_run(Sim *sim, int64_t ns);
/* Checks that a reset leaves nothing in the adapter, and that both work. */
void verbs_devices_check_and_return(void);
/* The next input gets new ones. */
void verbs_devices_free(void);

/* verbs_jobs.c. From now on, jobs run on the thread that waits for them. */
void verbs_jobs_take_over(Sim *sim);

/*
 * Other vCPUs, which may act just before and after each of a job's host calls.
 */
typedef struct VerbsOvertaker {
    unsigned period; /* they take one of this many chances; 0: none */
    void (*step)(Scene *scene);
    Scene *scene;
} VerbsOvertaker;

void verbs_jobs_set_overtaker(VerbsOvertaker chosen);

/* calls.c. These two are for a scene with the extended provider. */
void fuzz_calls_begin(Scene *scene, int side);
/* One of its calls or requests, perhaps damaged, or aimed at the bystander. */
void fuzz_calls_step(Scene *scene);

/* guest.c. One thing that a guest might do, correct or not. */
void fuzz_guest_step(Scene *scene);

FuzzTarget fuzz_guest, fuzz_wire, fuzz_rings, fuzz_shm, fuzz_greeting,
    fuzz_saved, fuzz_mux, fuzz_verbs, fuzz_server;

#endif
