/*
 * Rules for faults move with their device.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "saved_faults"
#define WRITE PVRDMA_WQE_RDMA_WRITE

static void list_rule(const RdmaFaultSummary *rule, void *text)
{
    g_string_append_printf(text, "%u %s %s: %u of %u;", rule->number,
                           rule->fault, rule->arguments, (unsigned)rule->hits,
                           (unsigned)rule->seen);
}

static char *rules_of(const End *end)
{
    GString *text = g_string_new(NULL);

    pvrdma_foreach_rule(end->node->pv, list_rule, text);
    return g_string_free(text, false);
}

static void write_checked(Pair *p)
{
    uint8_t *data = end_randomise(&p->a);

    post(&p->a, wqe_to(&p->b, WRITE), 100);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 0, data, 100);
}

/* The rules after each of many writes. */
static char *history(bool migrates)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    GString *text = g_string_new(NULL);

    pvrdma_clear_faults(p->a.node->pv, add_rule(&p->a, "drop"));
    add_rule(&p->a, "stall ms=1 probability=0.5 seed=7");
    add_rule(&p->a, "stall ms=1 after=3 count=2");
    add_rule(&p->a, "rnr");
    pvrdma_clear_faults(p->a.node->pv, add_rule(&p->a, "drop"));
    for (int i = 0; i < 20; i++) {
        write_checked(p);
        if (migrates) {
            sim_migrate(p->a.node);
        }
        pvrdma_foreach_rule(p->a.node->pv, list_rule, text);
    }
    g_assert_cmpuint(add_rule(&p->a, "drop"), ==, 6);
    return g_string_free(text, false);
}

NETDEV_TEST(rules_go_on_as_if_nothing_had_moved)
{
    g_autofree char *staying = history(false), *moving = history(true);

    g_assert_nonnull(strstr(staying, "3 stall ms=1 after=3 count=2: 2 of 20"));
    g_assert_cmpstr(moving, ==, staying);
}

NETDEV_TEST(a_spent_rule_of_the_property_stays_spent)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    PvrdmaConfig config = sim_default_config();
    g_autoptr(GBytes) state = NULL;
    g_autofree char *rules = NULL;

    config.faults = "stall ms=1 count=1";
    add_rule(&p->a, "%s", config.faults);
    write_checked(p);
    state = sim_save(p->a.node);
    g_assert_null(sim_load(p->a.node, state, &config, false));
    sim_resume(p->a.node);
    write_checked(p);
    rules = rules_of(&p->a);
    g_assert_cmpstr(rules, ==, "1 stall ms=1 count=1: 1 of 2;");
}

NETDEV_TEST(a_stall_of_requests_goes_on)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    uint32_t rule = add_rule(&p->a, "stall count=1");

    post(&p->a, wqe_to(&p->b, WRITE), 8);
    sim_migrate(p->a.node);
    sim_run_for(p->sim, 30 * SIM_MS);
    expect_no_cqe(p->a.send_cq);
    g_assert_true(pvrdma_clear_faults(p->a.node->pv, rule));
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);

    add_rule(&p->a, "stall ms=50");
    post(&p->a, wqe_to(&p->b, WRITE), 8);
    sim_run_for(p->sim, 30 * SIM_MS);
    sim_migrate(p->a.node);
    sim_run_for(p->sim, 15 * SIM_MS);
    expect_no_cqe(p->a.send_cq);
    sim_run_for(p->sim, 10 * SIM_MS);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
}

NETDEV_TEST(a_damaged_rule_is_refused)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    g_autoptr(GBytes) state = NULL;
    g_autofree char *error = NULL;
    size_t len;
    const void *bytes;

    add_rule(&p->a, "drop count=5");
    state = sim_save(p->a.node);
    bytes = g_bytes_get_data(state, &len);
    *(char *)memmem(bytes, len, "count=5", 7) = 'x';
    error = sim_load(p->a.node, state, NULL, false);
    g_assert_cmpstr(error, ==, "impossible rule for faults");
}
