/*
 * Registers the tests that suit this run, and runs them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

typedef struct Test {
    const char *path;
    GTestFunc run;
    int where;
} Test;

static Test tests[512];
static size_t test_count;

void fixture_add_test(const char *path, GTestFunc test, int where)
{
    g_assert(test_count < G_N_ELEMENTS(tests));
    tests[test_count++] = (Test){ path, test, where };
}

static void run_on_rings(const void *test)
{
    fixture_on_rings = true;
    ((const Test *)test)->run();
    fixture_on_rings = false;
}

int main(int argc, char **argv)
{
    int here = sim_has_adapter() ? ON_VERBS : ON_NETDEV | ON_RINGS;

    g_test_init(&argc, &argv, NULL);
    for (const Test *test = tests; test < tests + test_count; test++) {
        g_autofree char *path = g_strconcat("/rings", test->path, NULL);

        if (test->where & here & ~ON_RINGS) {
            g_test_add_func(test->path, test->run);
        }
        if (test->where & here & ON_RINGS) {
            g_test_add_data_func(path, test, run_on_rings);
        }
    }
    return g_test_run();
}
