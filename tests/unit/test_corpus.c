/*
 * Replays what the fuzzers have found, one input in base64 on each line, and
 * then gives them seeded scripts.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "tests/fuzz/fuzz.h"

#define TEST_GROUP "corpus"

static void replay(const char *target)
{
    g_autofree char *path =
        g_strdup_printf("tests/fuzz/corpus/%s.base64", target);
    g_autofree char *text = NULL;
    g_auto(GStrv) lines = NULL;

    g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
    lines = g_strsplit(g_strchomp(text), "\n", 0);
    g_assert_nonnull(*lines);
    for (char **line = lines; *line; line++) {
        size_t len;
        g_autofree uint8_t *input = g_base64_decode(*line, &len);

        g_test_message("%s:%td", path, line - lines + 1);
        fuzz_find_target(target)(&(FuzzInput){ input, len });
    }
    for (uint32_t seed = 0; seed < (g_test_thorough() ? 2500 : 50); seed++) {
        g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
        uint8_t script[256];

        for (size_t i = 0; i < sizeof(script); i++) {
            script[i] = g_rand_int(rand);
        }
        g_test_message("seed %u", seed);
        fuzz_find_target(target)(&(FuzzInput){ script, sizeof(script) });
    }
}

NETDEV_TEST(guest)
{
    replay("guest");
}

NETDEV_TEST(wire)
{
    replay("wire");
}

NETDEV_TEST(rings)
{
    replay("rings");
}

NETDEV_TEST(shm)
{
    replay("shm");
}

NETDEV_TEST(greeting)
{
    replay("greeting");
}

NETDEV_TEST(saved)
{
    replay("saved");
}

NETDEV_TEST(mux)
{
    replay("mux");
}

NETDEV_TEST(verbs)
{
    replay("verbs");
    verbs_devices_free();
}

NETDEV_TEST(server)
{
    replay("server");
}
