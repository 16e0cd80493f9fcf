/*
 * A host for pvrdma-check on the strict adapter. The adapter's port follows the
 * interface port0, so a test makes its mistakes with the real commands.
 *
 * MODEL_HOST may hold any of the words that has_trait is asked for.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <ifaddrs.h>
#include <net/if.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "hw/rdma/core/rdma_port.h"
#include "tests/adapter/strict.h"

#define INTERFACE "port0"
/* Only /verbs/region_of_256_mib_in_runs has such a region. */
#define HUGE_BYTES (256U << 20)

static bool has_trait(const char *word)
{
    return strstr(g_getenv("MODEL_HOST") ?: "", word);
}

static struct ifreq ask_interface(unsigned long question)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    struct ifreq request = { .ifr_name = INTERFACE };

    ioctl(fd, question, &request);
    close(fd);
    return request;
}

__attribute__((constructor)) static void follow_interface(void)
{
    int room = ask_interface(SIOCGIFMTU).ifr_mtu - RDMA_HEADER_ALLOWANCE;
    struct ifaddrs *all;
    RdmaGid gid;

    strict_set_conditions((StrictConditions){
        .port_down = !(ask_interface(SIOCGIFFLAGS).ifr_flags & IFF_UP),
        .loses_packets = has_trait("loses-packets"),
        .mtu = g_bit_storage(CLAMP(room, 256, 4096) / 256),
        .forbids_arp = true,
    });
    strict_set_interface(INTERFACE);
    /* As the kernel's first GID, this is there with or without addresses. */
    strict_add_address(&(RdmaGid){ { 0xfe, 0x80, [15] = 1 } });
    g_assert_no_errno(getifaddrs(&all));
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        if (g_str_equal(each->ifa_name, INTERFACE) &&
            rdma_gid_from_sockaddr(each->ifa_addr, &gid)) {
            strict_add_address(&gid);
        }
    }
    freeifaddrs(all);
}

/* In each test's process too, which then fails. */
__attribute__((destructor)) static void check_at_exit(void)
{
    g_assert_cmpuint(strict_counts().objects, ==, 0);
    if (has_trait("no-windows")) {
        g_assert_cmpuint(strict_counts().windows_made, ==, 0);
    }
}

int real_deregister(struct ibv_mr *mr) __asm__("__real_ibv_dereg_mr");
int deregister(struct ibv_mr *mr) __asm__("__wrap_ibv_dereg_mr");

int deregister(struct ibv_mr *mr)
{
    if (mr->length == HUGE_BYTES && has_trait("crashes")) {
        /* A sanitizer would report any signal that it can catch. */
        kill(getpid(), SIGKILL);
    }
    g_assert_cmpint(mr->length == HUGE_BYTES && has_trait("fails"), ==, false);
    while (mr->length == HUGE_BYTES && has_trait("hangs")) {
        pause();
    }
    return real_deregister(mr);
}

int real_lock(void *range, size_t len, unsigned flags) __asm__("__real_mlock2");
int lock(void *range, size_t len, unsigned flags) __asm__("__wrap_mlock2");

/* A user namespace cannot give CAP_IPC_LOCK, or raise the limit. */
int lock(void *range, size_t len, unsigned flags)
{
    return has_trait("may-lock") ? 0 : real_lock(range, len, flags);
}
