/*
 * A process for each test, so that a crash or a hang hides no other test.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

/* More than a test waits for a completion, so that it says what it lacked. */
#define LIMIT_SECONDS 30
#define MAX_OUTPUT_BYTES 4096

void *child_share(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    g_assert_true(memory != MAP_FAILED);
    return memory;
}

static G_NORETURN void be_child(void (*function)(void), int output)
{
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);

    /* GLib repeats a failed assertion on standard output, where JSON goes. */
    dup2(nowhere, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* A failed assertion aborts, and would dump gigabytes of guest RAM. */
    prctl(PR_SET_DUMPABLE, 0);
    function();
    exit(EXIT_SUCCESS);
}

/* Keeps the end, where an assertion is. Returns false if time ran out. */
static bool read_to_end(int fd, GString *output, int seconds)
{
    int64_t deadline_us = g_get_monotonic_time() + seconds * G_TIME_SPAN_SECOND;
    char bytes[MAX_OUTPUT_BYTES];
    ssize_t count;

    do {
        int ms = (deadline_us - g_get_monotonic_time()) / 1000;

        if (ms < 0 || poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, ms) <= 0) {
            return false;
        }
        count = read(fd, bytes, sizeof(bytes));
        g_string_append_len(output, bytes, MAX(count, 0));
        g_string_erase(output, 0,
                       MAX((ssize_t)output->len - MAX_OUTPUT_BYTES, 0));
    } while (count > 0);
    return true;
}

static ChildResult wait_for(pid_t child, int fd)
{
    GString *output = g_string_new(NULL);
    int status = -1;

    if (read_to_end(fd, output, LIMIT_SECONDS)) {
        waitpid(child, &status, 0);
    } else {
        /* A child that hangs in the adapter's driver may never end. */
        kill(child, SIGKILL);
        waitpid(child, NULL, read_to_end(fd, output, 1) ? 0 : WNOHANG);
        g_string_append_printf(output, "it did not end within %d seconds",
                               LIMIT_SECONDS);
    }
    if (status > 0 && WIFSIGNALED(status) && WTERMSIG(status) != SIGABRT) {
        g_string_append_printf(output, "it crashed: %s",
                               g_strsignal(WTERMSIG(status)));
    }
    g_string_replace(output, "**\n", "", 0);
    return (ChildResult){ !status, g_strstrip(g_string_free(output, false)) };
}

ChildResult child_run(void (*function)(void))
{
    ChildResult result;
    pid_t child;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC)) {
        return (ChildResult){ false, g_strdup(g_strerror(errno)) };
    }
    /* If SIGCHLD were ignored, the kernel would keep no exit status. */
    (void)signal(SIGCHLD, SIG_DFL);
    (void)fflush(NULL);
    child = fork();
    if (!child) {
        be_child(function, ends[1]);
    }
    close(ends[1]);
    result = child > 0 ?
                 wait_for(child, ends[0]) :
                 (ChildResult){ false, g_strdup_printf("cannot fork: %s",
                                                       g_strerror(errno)) };
    close(ends[0]);
    return result;
}
