/*
 * Confining the server, with Landlock and seccomp.
 *
 * Landlock limits the paths that it can reach. seccomp keeps it from creating,
 * truncating or renaming a file or changing its attributes, so that does not
 * depend on Landlock's version.
 *
 * The main thread calls it.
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

#include "log.h"

/* All that Landlock's first version knows. */
#define ALL_ACCESS ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)
#define SOCKET_ACCESS \
    (LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_MAKE_DIR | \
     LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_REMOVE_FILE)
#define READ_ACCESS (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
/* Linux truncates with O_RDONLY too, and Landlock takes that for reading. */
#define WRITING_FLAGS (O_ACCMODE | O_CREAT | O_TRUNC)
#define RDMA_IOCTLS 0x1b00
#define IOCTL_TYPE_MASK 0xff00
#define SOCKET_TYPE_MASK 0xf

/*
 * A folder that is missing needs no rule. The descriptor stays open: a rule
 * belongs to an inode, and /proc makes a new one if the old has left the cache.
 */
static bool allow_folder(int ruleset, const char *path, uint64_t access)
{
    struct landlock_path_beneath_attr rule = {
        .allowed_access = access,
        .parent_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC),
    };

    return rule.parent_fd < 0 || !syscall(SYS_landlock_add_rule, ruleset,
                                          LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

static bool allow_adapters(int ruleset)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);

    /* Listing the devices has loaded the providers. */
    if (devices) {
        ibv_free_device_list(devices);
    }
    return allow_folder(ruleset, "/sys", READ_ACCESS) &&
           allow_folder(ruleset, "/proc/self", READ_ACCESS) &&
           allow_folder(ruleset, "/proc/sys/vm", READ_ACCESS) &&
           allow_folder(ruleset, "/dev/infiniband",
                        READ_ACCESS | LANDLOCK_ACCESS_FS_WRITE_FILE);
}

static bool restrict_paths(int ruleset, const Sandbox *sandbox)
{
    bool done = !sandbox->uses_adapter || allow_adapters(ruleset);

    for (unsigned i = 0; done && i < sandbox->folders->len; i++) {
        const char *folder = sandbox->folders->pdata[i];

        /* The folder's user reports it if the folder is missing. */
        g_mkdir_with_parents(folder, 0700);
        done = allow_folder(ruleset, folder, SOCKET_ACCESS);
    }
    return done && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !syscall(SYS_landlock_restrict_self, ruleset, 0) && !close(ruleset);
}

static char *failure(const char *what, int error)
{
    return g_strdup_printf("cannot confine its %s: %s; --no-sandbox runs "
                           "without",
                           what, g_strerror(error));
}

static char *confine_files(Sandbox *sandbox)
{
    struct landlock_ruleset_attr handled = { .handled_access_fs = ALL_ACCESS };
    int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);

    /* Landlock is too old, turned off, or behind a container's filter. */
    if (ruleset < 0 &&
        (errno == ENOSYS || errno == EOPNOTSUPP || errno == EPERM)) {
        log_message(NULL,
                    "this kernel has no Landlock, so only seccomp confines the "
                    "server: it cannot write its user's files, but could %s "
                    "them",
                    sandbox->uses_adapter ? "read or remove" : "remove");
        return NULL;
    }
    sandbox->has_landlock = ruleset >= 0 && restrict_paths(ruleset, sandbox);
    return sandbox->has_landlock ? NULL : failure("files", errno);
}

/* By name, as each architecture and C library has only some of them. */
static const char calls[] =
    "accept accept4 access bind brk clock_getres clock_gettime clock_nanosleep "
    "close connect dup epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 "
    "epoll_wait eventfd2 exit exit_group faccessat faccessat2 fstat fstatfs "
    "ftruncate futex getdents64 getegid geteuid getgid getpid getrandom "
    "getsockname getsockopt gettid gettimeofday getuid kcmp listen lseek lstat "
    "madvise membarrier memfd_create mkdir mkdirat mremap munmap nanosleep "
    "newfstatat pipe2 poll ppoll pread64 pselect6 read readlink readlinkat "
    "readv recvfrom recvmmsg recvmsg restart_syscall rseq rt_sigaction "
    "rt_sigprocmask rt_sigreturn sched_getaffinity sched_yield select sendmmsg "
    "sendmsg sendto set_robust_list setsockopt shutdown sigaltstack socketpair "
    "stat statx sysinfo time timerfd_create timerfd_settime uname unlink "
    "unlinkat wait4 write writev";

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

static int allow_all(scmp_filter_ctx filter, const char *list)
{
    g_auto(GStrv) names = g_strsplit(list, " ", 0);
    int error = 0;

    for (char **name = names; *name && !error; name++) {
        int number = seccomp_syscall_resolve_name(*name);

        error = number < 0 ?
                    0 :
                    seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
    }
    return error;
}

/* Other commands could lock a file, or signal another process. */
static int allow_fcntl(scmp_filter_ctx filter)
{
    static const int commands[] = { F_DUPFD,     F_DUPFD_CLOEXEC, F_GETFD,
                                    F_SETFD,     F_GETFL,         F_SETFL,
                                    F_ADD_SEALS, F_GET_SEALS };
    int error = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(commands) && !error; i++) {
        error = allow_value(filter, "fcntl", 1, commands[i]);
    }
    return error;
}

/* Only an adapter needs more than a folder's entries. */
static int allow_opening(scmp_filter_ctx filter, const Sandbox *sandbox)
{
    if (!sandbox->uses_adapter) {
        return allow_if(filter, "openat", 2, WRITING_FLAGS | O_DIRECTORY,
                        O_RDONLY | O_DIRECTORY);
    }
    return allow_if(filter, "openat", 2, WRITING_FLAGS, O_RDONLY) ?:
               allow_if(filter, "openat", 2, WRITING_FLAGS, O_RDWR);
}

/* Takes the filter, and the error of making its rules. */
static char *load(scmp_filter_ctx filter, int error)
{
    error = error ?: seccomp_load(filter);
    seccomp_release(filter);
    return error ? failure("system calls", -error) : NULL;
}

static int allow_socket(scmp_filter_ctx filter, int family, int type)
{
    return seccomp_rule_add(
        filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 2,
        SCMP_A0(SCMP_CMP_EQ, family),
        SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, type));
}

static int allow_ip(scmp_filter_ctx filter, int type)
{
    return allow_socket(filter, AF_INET, type) ?:
               allow_socket(filter, AF_INET6, type);
}

/*
 * Not every ioctl: a terminal's could type into the shell that started the
 * server. mlx4 and mlx5 have a peer's MAC resolved by sending it a datagram.
 */
static int allow_adapter_calls(scmp_filter_ctx filter)
{
    return allow_if(filter, "ioctl", 1, IOCTL_TYPE_MASK, RDMA_IOCTLS) ?:
               allow_value(filter, "ioctl", 1, SIOCGIFINDEX)          ?:
               allow_value(filter, "ioctl", 1, SIOCGIFNAME)           ?:
               allow_value(filter, "socket", 0, AF_NETLINK)           ?:
               allow_ip(filter, SOCK_DGRAM)                           ?:
               allow_if(filter, "prlimit64", 2, UINT64_MAX, 0);
}

/* Without Landlock, a process that may open an adapter may write any file. */
static bool must_finish(const Sandbox *sandbox)
{
    return sandbox->uses_adapter && !sandbox->has_landlock;
}

static char *confine_calls(const Sandbox *sandbox)
{
    /* ENOSYS makes glibc do without clone3, whose flags seccomp cannot see. */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int error = allow_all(filter, calls)                                     ?:
                    allow_fcntl(filter)                                      ?:
                    allow_opening(filter, sandbox)                           ?:
                    allow_if(filter, "clone", 0, CLONE_THREAD, CLONE_THREAD) ?:
                    allow_if(filter, "mmap", 2, PROT_EXEC, 0)                ?:
                    allow_if(filter, "mprotect", 2, PROT_EXEC, 0)            ?:
                    allow_value(filter, "tgkill", 0, getpid())               ?:
                    allow_value(filter, "kill", 0, getpid())                 ?:
                    allow_value(filter, "prctl", 0, PR_SET_NAME)             ?:
                    allow_value(filter, "prctl", 0, PR_SET_TIMERSLACK)       ?:
                    allow_value(filter, "socket", 0, AF_UNIX);

    if (sandbox->calls_by_tcp) {
        error = error ?: allow_ip(filter, SOCK_STREAM);
    }
    if (sandbox->uses_adapter) {
        error = error ?: allow_adapter_calls(filter);
    }
    if (must_finish(sandbox)) {
        error = error ?: allow_all(filter, "seccomp");
    }
    return load(filter, error);
}

char *sandbox_enter(Sandbox *sandbox)
{
    return confine_files(sandbox) ?: confine_calls(sandbox);
}

char *sandbox_finish(const Sandbox *sandbox)
{
    scmp_filter_ctx filter;

    if (!must_finish(sandbox)) {
        return NULL;
    }
    filter = seccomp_init(SCMP_ACT_ALLOW);
    return load(filter,
                seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 0)       ?:
                    seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1) ?:
                    seccomp_rule_add(
                        filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(openat), 1,
                        SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE, O_RDWR)));
}
