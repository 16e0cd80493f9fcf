/*
 * Registers each test once for each target that suits it, and runs them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

typedef struct Case {
    const Test *test;
    const TestTarget *target;
} Case;

static void run(const void *data)
{
    const Case *each = data;

    fixture_choose(each->target->where, each->target->adapter);
    each->test->run();
    if (each->target->clean_up) {
        each->target->clean_up();
    }
}

static void add_case(Case each)
{
    static Case cases[2048];
    static size_t count;
    g_autofree char *path =
        g_strconcat(each.target->prefix, each.test->path, NULL);

    fixture_choose(each.target->where, each.target->adapter);
    if (running(each.test->where)) {
        g_assert(count < G_N_ELEMENTS(cases));
        cases[count] = each;
        g_test_add_data_func(path, &cases[count++], run);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (const Test *test = fixture_tests; test->path; test++) {
        for (const TestTarget *on = fixture_targets; on->prefix; on++) {
            add_case((Case){ test, on });
        }
    }
    return g_test_run();
}
