/*
 * Registers each test once for each target that suits it, and runs them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

typedef struct Test {
    const char *path;
    GTestFunc run;
    const TestTarget *target;
} Test;

static Test tests[2048];
static size_t test_count;

void fixture_add_test(const char *path, GTestFunc test, int where)
{
    for (const TestTarget *target = fixture_targets; target->prefix; target++) {
        if (where & target->where) {
            g_assert(test_count < G_N_ELEMENTS(tests));
            tests[test_count++] = (Test){ path, test, target };
        }
    }
}

static void run(const void *data)
{
    const Test *test = data;

    fixture_choose(test->target->where, test->target->adapter);
    test->run();
    if (test->target->clean_up) {
        test->target->clean_up();
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (const Test *test = tests; test < tests + test_count; test++) {
        g_autofree char *path =
            g_strconcat(test->target->prefix, test->path, NULL);

        g_test_add_data_func(path, test, run);
    }
    return g_test_run();
}
