/*
 * The driver's model on the adapter: what the guest is offered, and the tests.
 *
 * Both of the model's devices use the port's own addresses. So the host needs
 * no new address, and no packet is for anyone else.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <stdlib.h>

#include "check.h"
#include "tests/unit/fixture.h"

#define SEND_REPORT "send the output of --json to pvrdma's developers"

typedef struct Offer {
    PvrdmaCaps caps;
    uint32_t features; /* for the extended provider */
    uint32_t mtu;
} Offer;

/* A child fills it in. */
static Offer *offer;

static void choose(const CheckTarget *target, int unmet_needs)
{
    fixture_choose_adapter(
        target->soft_roce ? ON_RXE : ON_HARDWARE, unmet_needs,
        (SimAdapter){ .name = target->device,
                      .port = target->port,
                      .interface = target->interface,
                      .addresses = target->addresses,
                      .prints_warnings = true,
                      .trusts_guest = target->trusts_guest });
}

/*
 * Each of the model's devices repeats the warnings of its start. So the output
 * keeps each line once, and none that the first child gave.
 */
static ChildResult run_in_child(void (*function)(void))
{
    static GStrv first_lines;
    ChildResult result = child_run(function);
    g_auto(GStrv) lines = g_strsplit(result.output, "\n", -1);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    GString *kept = g_string_new(NULL);

    for (char **line = first_lines; line && *line; line++) {
        g_hash_table_add(seen, *line);
    }
    for (char **line = lines; *line; line++) {
        if (g_hash_table_add(seen, *line)) {
            g_string_append_printf(kept, "%s%s", kept->len ? "\n" : "", *line);
        }
    }
    first_lines = first_lines ?: g_steal_pointer(&lines);
    g_free(result.output);
    return (ChildResult){ result.succeeded, g_string_free(kept, false) };
}

static void read_offer(void)
{
    g_autofree char *refusal = NULL;
    RdmaBackend *backend = sim_new_verbs_backend(NULL, &refusal);
    Driver *driver;
    Sim *sim;

    /* The model would give the device's own words only inside an assertion. */
    if (!backend) {
        g_printerr("%s\n", refusal);
        exit(EXIT_FAILURE);
    }
    backend->ops->destroy(backend);
    sim = sim_new(&sim_real_world, 0, NULL, NULL);
    driver = driver_probe(sim->nodes, PVRDMA_ABI_VERSION);
    offer->caps = driver->shared->caps;
    offer->mtu = active_mtu(driver);
    offer->features = call_run(owner_extended(driver, (PvrdmaQpOptions){ 0 }),
                               (PvrdmaCall){ .opcode = PVRDMA_CALL_QUERY })
                          .offer.features;
    sim_free(sim);
}

static void offer_number(const char *name, uint64_t value)
{
    report_offer(name, json_object_new_uint64(value));
}

static void offer_feature(const char *name, bool offered)
{
    report_offer(name, json_object_new_boolean(offered));
}

/* The numbers have the names that ibv_devinfo gives them in the guest. */
static void report_offers(void)
{
    const PvrdmaCaps *caps = &offer->caps;

    offer_feature("srqs", caps->max_srq);
    offer_feature("atomics", caps->atomic_ops);
    offer_feature("fast_registration", caps->bmme_flags);
    offer_feature("send_with_invalidate",
                  offer->features & PVRDMA_OFFERS_SEND_WITH_INV);
    offer_feature("uc_qps", offer->features & PVRDMA_OFFERS_UC);
    offer_number("active_mtu", offer->mtu);
    offer_number("max_qp", caps->max_qp);
    offer_number("max_qp_wr", caps->max_qp_wr);
    offer_number("max_sge", caps->max_sge);
    offer_number("max_cq", caps->max_cq);
    offer_number("max_cqe", caps->max_cqe);
    offer_number("max_mr", caps->max_mr);
    offer_number("max_mr_size", caps->max_mr_size);
    offer_number("max_pd", caps->max_pd);
    offer_number("max_srq", caps->max_srq);
    offer_number("max_ah", caps->max_ah);
    offer_number("max_qp_rd_atom", caps->max_qp_rd_atom);
    offer_number("max_qp_init_rd_atom", caps->max_qp_init_rd_atom);
}

/* The device's warning names that limit when a call may have run into it. */
static void report_fix_for(const char *output, const char *otherwise)
{
    report_fix("%s%s",
               strstr(output, "ulimit -l") && !may_lock_enough_memory() ?
                   "raise the locked-memory limit; if it still fails, " :
                   "",
               otherwise);
}

bool check_device(const CheckTarget *target)
{
    ChildResult result;

    offer = child_share(sizeof(*offer));
    self_tests_record();
    choose(target, NEEDS_LAB);
    result = run_in_child(read_offer);
    if (result.succeeded) {
        report_check("device", CHECK_PASSED, "it starts%s%s",
                     *result.output ? ", and says: " : "", result.output);
        report_offers();
    } else {
        report_check("device", CHECK_FAILED, "%s", result.output);
        report_fix_for(result.output, "use another adapter, or " SEND_REPORT);
    }
    g_free(result.output);
    return result.succeeded;
}

static void read_over_loopback(void)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });

    expect_usable(p);
}

/* Without it, every test would wait in vain. */
static bool check_loopback(const CheckTarget *target)
{
    ChildResult result = run_in_child(read_over_loopback);

    if (result.succeeded) {
        report_check("loopback", CHECK_PASSED, "a QP at %s reads from another",
                     rdma_gid_text(target->addresses).text);
    } else {
        report_check("loopback", CHECK_FAILED, "%s", result.output);
        report_fix_for(
            result.output,
            "see that lo is up and the address answers ping; or " SEND_REPORT);
    }
    g_free(result.output);
    return result.succeeded;
}

static int find_unmet_needs(const CheckTarget *target)
{
    return NEEDS_LAB | (offer->caps.max_srq ? 0 : NEEDS_SRQS) |
           (offer->caps.atomic_ops ? 0 : NEEDS_ATOMICS) |
           (offer->caps.bmme_flags ? 0 : NEEDS_FAST_REG) |
           (offer->features & PVRDMA_OFFERS_UC ? 0 : NEEDS_UC) |
           (rdma_gid_is_ipv4(&target->addresses[GID_IPV4]) ? 0 : NEEDS_IPV4) |
           (rdma_gid_is_ipv4(&target->addresses[GID_IPV6]) ? NEEDS_IPV6 : 0);
}

static const char *explain_skip(int unmet_needs)
{
    return unmet_needs & NEEDS_LAB ?
               "they need a test network, or other settings" :
           unmet_needs & NEEDS_IPV4    ? "the port has no IPv4 address" :
           unmet_needs & NEEDS_IPV6    ? "the port has no IPv6 address" :
           unmet_needs & NEEDS_SRQS    ? "the guest gets no SRQs" :
           unmet_needs & NEEDS_ATOMICS ? "the guest gets no atomics" :
           unmet_needs & NEEDS_UC      ? "the guest gets no UC QPs" :
                                         "the guest gets no fast registration";
}

static void run_test(const Test *test)
{
    int64_t start_us = g_get_monotonic_time();
    ChildResult result = run_in_child(test->run);
    int64_t ms = (g_get_monotonic_time() - start_us) / 1000;

    if (result.succeeded) {
        report_test(test->path, CHECK_PASSED, "", ms);
    } else {
        report_test(test->path, CHECK_FAILED, result.output, ms);
        report_fix_for(result.output, SEND_REPORT);
    }
    g_free(result.output);
}

bool any_test_starts_with(const char *start)
{
    for (const Test *test = fixture_tests; test->path; test++) {
        if (test->where & ON_HARDWARE && g_str_has_prefix(test->path, start)) {
            return true;
        }
    }
    return false;
}

/* One at a time, as some send to a QP that has gone, whose number is free. */
void check_conformance(const CheckTarget *target)
{
    int unmet_needs = find_unmet_needs(target);

    choose(target, unmet_needs);
    if (!check_loopback(target)) {
        return;
    }
    self_tests_reuse();
    for (const Test *test = fixture_tests; test->path; test++) {
        if (!g_str_has_prefix(test->path, target->tests)) {
            continue;
        }
        if (running(test->where)) {
            run_test(test);
        } else if (running(test->where & ON_ALL)) {
            report_test(test->path, CHECK_SKIPPED,
                        explain_skip(test->where & unmet_needs), 0);
        }
    }
}
