/*
 * The results, as text or as JSON.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <stdio.h>
#include <sys/utsname.h>

#include "check.h"
#include "hw/rdma/util/rdma_version.h"

#define NEXT_LINE "\n         "

static const char *const status_names[] = { "passed", "warning", "failed",
                                            "skipped" };

static struct {
    bool as_json;
    int64_t start_us;
    json_object *root, *adapter, *checks, *offer, *tests;
    json_object *latest;
    unsigned check_counts[CHECK_STATUS_COUNT];
    unsigned test_counts[CHECK_STATUS_COUNT];
} report;

static json_object *add(json_object *parent, const char *name,
                        json_object *value)
{
    json_object_object_add(parent, name, value);
    return value;
}

static void add_text(json_object *parent, const char *name, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);

    add(parent, name, json_object_new_string(valid));
}

static const char *text_of(json_object *parent, const char *name)
{
    return json_object_get_string(json_object_object_get(parent, name));
}

static void print_line(const char *label, const char *name, const char *text)
{
    g_autoptr(GString) lines = g_string_new(text);

    g_string_replace(lines, "\n", NEXT_LINE, 0);
    if (!report.as_json) {
        printf("%-8s %s: %s\n", label, name, lines->str);
    }
}

void report_begin(bool as_json)
{
    struct utsname host;

    uname(&host);
    report.as_json = as_json;
    report.start_us = g_get_monotonic_time();
    report.root = json_object_new_object();
    add_text(report.root, "version", PVRDMA_VERSION);
    add_text(report.root, "kernel", host.release);
    add_text(report.root, "machine", host.machine);
    report.adapter = add(report.root, "adapter", json_object_new_object());
    report.checks = add(report.root, "checks", json_object_new_array());
    report.offer = add(report.root, "offer", json_object_new_object());
    report.tests = add(report.root, "tests", json_object_new_array());
}

void report_adapter(const char *name, json_object *value)
{
    add(report.adapter, name, value);
}

void report_offer(const char *name, json_object *value)
{
    add(report.offer, name, value);
}

static void add_result(json_object *list, const char *name, CheckStatus status,
                       const char *detail)
{
    report.latest = json_object_new_object();
    json_object_array_add(list, report.latest);
    add_text(report.latest, "name", name);
    add_text(report.latest, "status", status_names[status]);
    add_text(report.latest, "detail", detail);
    if (list == report.checks || status == CHECK_FAILED) {
        print_line(status == CHECK_FAILED ? "FAILED" : status_names[status],
                   name, detail);
    }
}

void report_check(const char *name, CheckStatus status, const char *format, ...)
{
    g_autofree char *detail = NULL;
    va_list args;

    va_start(args, format);
    detail = g_strdup_vprintf(format, args);
    va_end(args);
    report.check_counts[status]++;
    add_result(report.checks, name, status, detail);
}

void report_test(const char *name, CheckStatus status, const char *detail,
                 int64_t milliseconds)
{
    report.test_counts[status]++;
    add_result(report.tests, name, status, detail);
    add(report.latest, "milliseconds", json_object_new_int64(milliseconds));
}

void report_fix(const char *format, ...)
{
    g_autofree char *fix = NULL;
    va_list args;

    va_start(args, format);
    fix = g_strdup_vprintf(format, args);
    va_end(args);
    add_text(report.latest, "fix", fix);
    print_line("", "fix", fix);
}

char *shell_word(const char *text)
{
    static const char plain[] = G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-./=";

    return text[strspn(text, plain)] ? g_shell_quote(text) : g_strdup(text);
}

static unsigned count_tests(const char *field, const char *text)
{
    unsigned count = 0;

    for (size_t i = 0; i < json_object_array_length(report.tests); i++) {
        count += g_str_equal(
            text_of(json_object_array_get_idx(report.tests, i), field), text);
    }
    return count;
}

static void print_skipped_tests(void)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

    for (size_t i = 0; i < json_object_array_length(report.tests); i++) {
        json_object *test = json_object_array_get_idx(report.tests, i);
        const char *reason = text_of(test, "detail");

        if (g_str_equal(text_of(test, "status"), status_names[CHECK_SKIPPED]) &&
            g_hash_table_add(seen, (char *)reason)) {
            printf("%-8s conformance: %u, as %s\n", status_names[CHECK_SKIPPED],
                   count_tests("detail", reason), reason);
        }
    }
}

static void print_table(const char *title, json_object *table)
{
    if (json_object_object_length(table)) {
        printf("\n%s\n", title);
    }
    json_object_object_foreach(table, name, value)
    {
        printf("  %-22s%s\n", name,
               !json_object_is_type(value, json_type_boolean) ?
                   json_object_get_string(value) :
               json_object_get_boolean(value) ? "yes" :
                                                "no");
    }
}

static void check_tests(void)
{
    const unsigned *counts = report.test_counts;

    if (!json_object_array_length(report.tests)) {
        report_check("conformance", CHECK_SKIPPED,
                     "no test can run until the failures above are fixed");
    } else if (counts[CHECK_FAILED]) {
        report_check("conformance", CHECK_FAILED, "%u of %u tests failed",
                     counts[CHECK_FAILED],
                     counts[CHECK_FAILED] + counts[CHECK_PASSED]);
        report_fix("each of those tests has its own");
    } else {
        report_check("conformance", CHECK_PASSED, "%u of %u tests",
                     counts[CHECK_PASSED], counts[CHECK_PASSED]);
    }
}

bool report_end(void)
{
    int64_t seconds =
        (g_get_monotonic_time() - report.start_us + G_USEC_PER_SEC - 1) /
        G_USEC_PER_SEC;
    unsigned failures;

    check_tests();
    failures = report.check_counts[CHECK_FAILED];
    add(report.root, "seconds", json_object_new_int64(seconds));
    add(report.root, "passed", json_object_new_boolean(!failures));
    if (report.as_json) {
        puts(json_object_to_json_string_ext(
            report.root, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
                             JSON_C_TO_STRING_NOSLASHESCAPE));
    } else {
        print_skipped_tests();
        print_table("The adapter:", report.adapter);
        print_table("The guest is offered:", report.offer);
        printf("\n%u of the checks failed, in %d s.\n", failures, (int)seconds);
    }
    json_object_put(report.root);
    return !failures;
}
