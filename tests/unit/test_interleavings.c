/*
 * Models of the words by which the device says that it needs no doorbell. They
 * try every interleaving, on processors with store buffers.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "interleavings"
#define REQUESTS 3

enum {
    TAIL,
    FLAG
};

/* Each side stores only one word, so one value can stand for its buffer. */
typedef struct Side {
    bool fences;
    uint8_t step;
    uint8_t stored; /* as the side itself sees it */
    uint8_t in_memory;
} Side;

/*
 * The process stores its tail, and may leave a doorbell out after reading the
 * flag. The device changes the flag in a thread of its own, and then looks.
 */
typedef struct Model {
    bool sends; /* else receives, of a QP that fails */
    Side sides[2];
    uint8_t fetched;
    bool change_due; /* a stream's timer runs, or the QP has yet to fail */
} Model;

enum {
    STORE,
    FENCE,
    LOAD,
    RING
};

static void drain(Side *side)
{
    side->in_memory = side->stored;
}

/* A fence waits for the buffer, which drains as a move of its own. */
static bool passes_fence(const Side *side)
{
    return !side->fences || side->stored == side->in_memory;
}

/* The exit drains the buffer. The device's lock keeps its thread out. */
static bool ring(Model *model, bool suppresses)
{
    Side *device = &model->sides[FLAG];

    if (device->step != STORE) {
        return false;
    }
    drain(&model->sides[TAIL]);
    drain(device);
    model->fetched = model->sides[TAIL].in_memory;
    if (model->sends && suppresses) {
        device->stored = device->in_memory = model->change_due = true;
    }
    return true;
}

/* These return false if the side cannot move. */
static bool move_process(Model *model, bool suppresses)
{
    Side *side = &model->sides[TAIL];
    uint8_t step = side->step;

    side->step = (step + 1) % (RING + 1);
    switch (step) {
    case STORE:
        return side->stored++ < REQUESTS;
    case FENCE:
        return passes_fence(side);
    case LOAD:
        if (model->sides[FLAG].in_memory == model->sends) {
            side->step = STORE;
        }
        return true;
    default:
        return ring(model, suppresses);
    }
}

static bool move_device(Model *model)
{
    Side *side = &model->sides[FLAG];
    uint8_t step = side->step;

    side->step = (step + 1) % (LOAD + 1);
    switch (step) {
    case STORE:
        side->stored = !model->sends;
        return model->change_due;
    case FENCE:
        return passes_fence(side);
    default:
        model->fetched = model->sides[TAIL].in_memory;
        model->change_due = false;
        return true;
    }
}

static bool make_move(Model *model, int move)
{
    Side *side = &model->sides[move % 2];

    if (move < 2) {
        bool buffered = side->stored != side->in_memory;

        /* Stores leave a buffer in their order. */
        side->in_memory = move == TAIL ? side->in_memory + 1 : side->stored;
        return buffered;
    }
    return move == 2 ? move_device(model) : move_process(model, move == 3);
}

/* Whether some run ends with a request that the device has not seen. */
static bool can_lose(Model start)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(
        g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(Model));
    unsigned ends = 0, losses = 0;

    g_array_append_val(pending, start);
    for (unsigned i = 0; i < pending->len; i++) {
        Model model = g_array_index(pending, Model, i);
        bool moved = false;

        for (int move = 0; move < 5; move++) {
            Model next = model;

            if (make_move(&next, move)) {
                moved = true;
                if (g_hash_table_add(seen, g_bytes_new(&next, sizeof(next)))) {
                    g_array_append_val(pending, next);
                }
            }
        }
        ends += !moved;
        losses += !moved && model.fetched != REQUESTS;
    }
    g_assert_cmpuint(ends, >, losses);
    return losses;
}

NETDEV_TEST(no_request_is_lost_and_both_fences_are_needed)
{
    for (int sends = 0; sends < 2; sends++) {
        for (int fences = 0; fences < 4; fences++) {
            Model start = { sends,
                            { { .fences = fences & 1 },
                              { .fences = fences & 2 } },
                            .change_due = !sends };

            g_assert_cmpint(can_lose(start), ==, fences != 3);
        }
    }
}
