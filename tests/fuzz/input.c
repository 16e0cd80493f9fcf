/*
 * Reading a fuzzer's input, and finding its target.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fuzz.h"

FuzzTarget *fuzz_find_target(const char *name)
{
    static const struct {
        const char *name;
        FuzzTarget *run;
    } targets[] = {
        { "guest", fuzz_guest },   { "wire", fuzz_wire },
        { "rings", fuzz_rings },   { "greeting", fuzz_greeting },
        { "saved", fuzz_saved },   { "mux", fuzz_mux },
        { "verbs", fuzz_verbs },   { "shm", fuzz_shm },
        { "server", fuzz_server },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++) {
        if (!g_strcmp0(name, targets[i].name)) {
            return targets[i].run;
        }
    }
    return NULL;
}

void fuzz_fill(FuzzInput *in, void *data, size_t len)
{
    size_t part = MIN(len, in->left);

    memset(data, 0, len);
    if (part) {
        memcpy(data, in->at, part);
        in->at += part;
        in->left -= part;
    }
}

uint32_t fuzz_pick(FuzzInput *in, uint32_t count)
{
    uint32_t value = 0;

    fuzz_fill(in, &value, (g_bit_storage(count - 1) + 7) / 8);
    return value % count;
}

void fuzz_damage(FuzzInput *in, void *data, size_t len)
{
    uint32_t how = fuzz_pick(in, 8);
    size_t offset = how ? fuzz_pick(in, len) : 0;
    size_t width = MIN(1U << how % 4, len - offset);
    uint8_t *field = (uint8_t *)data + offset;

    if (how == 1) {
        *field ^= 1U << fuzz_pick(in, 8);
    } else if (how == 2 || how == 3) {
        memset(field, fuzz_pick(in, 2) ? 0xff : 0, width);
    } else if (how) {
        fuzz_fill(in, field, width);
    }
}
