/*
 * The backend's start-up tests of the adapter, which the linker sends here.
 *
 * They make most of a device's QPs, and the conformance tests start hundreds of
 * devices. So only the first children run them, and the rest take the answers.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "check.h"
#include "hw/rdma/verbs/verbs_provider.h"

static struct {
    VerbsVerdict scatter;
    bool windows;
    bool uc;
    uint32_t qp_depth;
} * answers;
static bool reusing;

void self_tests_record(void)
{
    answers = child_share(sizeof(*answers));
}

void self_tests_reuse(void)
{
    reusing = true;
}

/* clang-format off */
#define RECORDED(name, parameters, ...) \
    __typeof__(rdma_verbs_test_##name) \
        real_##name __asm__("__real_rdma_verbs_test_" #name), \
        wrap_##name __asm__("__wrap_rdma_verbs_test_" #name); \
    __typeof__(answers->name) wrap_##name parameters \
    { \
        if (!reusing) { \
            answers->name = real_##name(__VA_ARGS__); \
        } \
        return answers->name; \
    }

RECORDED(scatter, (const RdmaHostPort *port), port)
RECORDED(windows, (const RdmaHostPort *port), port)
RECORDED(uc, (const RdmaHostPort *port), port)
RECORDED(qp_depth, (const RdmaHostPort *port, uint32_t depth, uint32_t sges),
         port, depth, sges)
/* clang-format on */
