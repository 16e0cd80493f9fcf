/*
 * Confining the server, with Landlock and seccomp.
 *
 * The main thread calls it, before there is another: Landlock passes only to
 * the threads that start later.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <linux/landlock.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* All that Landlock's first version knows. seccomp denies the later ones. */
#define ALL_ACCESS ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)
#define SOCKET_ACCESS \
    (LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_MAKE_DIR | \
     LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_REMOVE_FILE)
#define READ_ACCESS (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)

/* A folder that is missing needs no rule. */
static bool allow_folder(int ruleset, const char *path, uint64_t access)
{
    struct landlock_path_beneath_attr rule = {
        .allowed_access = access,
        .parent_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC),
    };
    bool allowed =
        rule.parent_fd < 0 || !syscall(SYS_landlock_add_rule, ruleset,
                                       LANDLOCK_RULE_PATH_BENEATH, &rule, 0);

    if (rule.parent_fd >= 0) {
        close(rule.parent_fd);
    }
    return allowed;
}

static bool allow_adapters(int ruleset)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);

    /* That has loaded the providers. */
    if (devices) {
        ibv_free_device_list(devices);
    }
    return allow_folder(ruleset, "/sys", READ_ACCESS) &&
           allow_folder(ruleset, "/proc/self", READ_ACCESS) &&
           allow_folder(ruleset, "/proc/sys/vm", READ_ACCESS) &&
           allow_folder(ruleset, "/dev/infiniband",
                        READ_ACCESS | LANDLOCK_ACCESS_FS_WRITE_FILE);
}

static bool confine_files(const Sandbox *sandbox)
{
    struct landlock_ruleset_attr handled = { .handled_access_fs = ALL_ACCESS };
    int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
    bool done =
        ruleset >= 0 && (!sandbox->uses_adapter || allow_adapters(ruleset));

    for (unsigned i = 0; done && i < sandbox->folders->len; i++) {
        const char *folder = sandbox->folders->pdata[i];

        /* Whoever uses it says if this has failed. */
        g_mkdir_with_parents(folder, 0700);
        done = allow_folder(ruleset, folder, SOCKET_ACCESS);
    }
    done = done && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !syscall(SYS_landlock_restrict_self, ruleset, 0);
    return done && !close(ruleset);
}

/* By name, as each architecture and C library has only some of them. */
static const char calls[] =
    "accept accept4 access bind brk clock_getres clock_gettime clock_nanosleep "
    "close connect dup epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 "
    "epoll_wait eventfd2 exit exit_group faccessat faccessat2 fcntl flock "
    "fstat "
    "fstatfs ftruncate futex getdents64 getegid geteuid getgid getpid "
    "getrandom "
    "getsockname getsockopt gettid gettimeofday getuid kcmp listen lseek lstat "
    "madvise membarrier memfd_create mkdir mkdirat mremap munmap nanosleep "
    "newfstatat openat pipe2 poll ppoll pread64 read readlink readlinkat readv "
    "recvfrom recvmmsg recvmsg restart_syscall rseq rt_sigaction "
    "rt_sigprocmask "
    "rt_sigreturn sched_getaffinity sched_yield sendmmsg sendmsg sendto "
    "set_robust_list setsockopt shutdown sigaltstack socketpair stat statx "
    "sysinfo timerfd_create timerfd_settime uname unlink unlinkat write writev";

static int allow_if(scmp_filter_ctx filter, const char *name, unsigned argument,
                    uint64_t mask, uint64_t value)
{
    return seccomp_rule_add(
        filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name), 1,
        SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value));
}

static int allow_value(scmp_filter_ctx filter, const char *name,
                       unsigned argument, uint32_t value)
{
    return allow_if(filter, name, argument, UINT32_MAX, value);
}

static int allow_plain_calls(scmp_filter_ctx filter)
{
    g_auto(GStrv) names = g_strsplit(calls, " ", 0);
    int error = 0;

    for (char **name = names; *name && !error; name++) {
        int number = seccomp_syscall_resolve_name(*name);

        error = number < 0 ?
                    0 :
                    seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
    }
    return error;
}

/* A terminal's requests could type into the shell that started the server. */
static int allow_adapter_calls(scmp_filter_ctx filter)
{
    enum {
        RDMA_REQUESTS = 0x1b00,
        SOCKET_REQUESTS = 0x8900,
        KIND = 0xff00
    };

    return allow_if(filter, "ioctl", 1, KIND, RDMA_REQUESTS)       ?:
               allow_if(filter, "ioctl", 1, KIND, SOCKET_REQUESTS) ?:
               allow_value(filter, "socket", 0, AF_NETLINK)        ?:
               allow_if(filter, "prlimit64", 2, UINT64_MAX, 0);
}

static int confine_calls(const Sandbox *sandbox)
{
    /* The C library then does without clone3, whose flags a filter cannot see.
     */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int error = allow_plain_calls(filter)                                    ?:
                    allow_if(filter, "clone", 0, CLONE_THREAD, CLONE_THREAD) ?:
                    allow_if(filter, "mmap", 2, PROT_EXEC, 0)                ?:
                    allow_if(filter, "mprotect", 2, PROT_EXEC, 0)            ?:
                    allow_value(filter, "tgkill", 0, getpid())               ?:
                    allow_value(filter, "kill", 0, getpid())                 ?:
                    allow_value(filter, "prctl", 0, PR_SET_NAME)             ?:
                    allow_value(filter, "prctl", 0, PR_SET_TIMERSLACK)       ?:
                    allow_value(filter, "socket", 0, AF_UNIX);

    if (sandbox->calls_by_tcp) {
        error = error                                         ?:
                    allow_value(filter, "socket", 0, AF_INET) ?:
                    allow_value(filter, "socket", 0, AF_INET6);
    }
    if (sandbox->uses_adapter) {
        error = error ?: allow_adapter_calls(filter);
    }
    error = error ?: seccomp_load(filter);
    seccomp_release(filter);
    return -error;
}

char *sandbox_enter(const Sandbox *sandbox)
{
    int error;

    if (!confine_files(sandbox)) {
        return g_strdup_printf("cannot confine its files, which needs Landlock "
                               "(Linux 5.13): %s; --no-sandbox runs without",
                               g_strerror(errno));
    }
    error = confine_calls(sandbox);
    return error ? g_strdup_printf("cannot confine its system calls: %s; "
                                   "--no-sandbox runs without",
                                   g_strerror(error)) :
                   NULL;
}
