/*
 * On x86, GCC's fence is a locked instruction. TCG with one vCPU takes that for
 * no fence, but mfence costs a real processor a fifth of a short message.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fence.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <stdbool.h>
#include <string.h>

#define HYPERVISOR_LEAF 0x40000000

static bool on_kvm;

__attribute__((constructor)) static void find_hypervisor(void)
{
    unsigned highest_leaf, name[3];

    __cpuid(HYPERVISOR_LEAF, highest_leaf, name[0], name[1], name[2]);
    on_kvm = strncmp((const char *)name, "KVMKVMKVM", sizeof(name)) == 0;
}
#endif

void fence(void)
{
#ifdef __x86_64__
    if (!on_kvm) {
        __builtin_ia32_mfence();
        return;
    }
#endif
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}
