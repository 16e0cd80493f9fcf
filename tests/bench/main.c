/*
 * The benchmark program's options, and its processes.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "bench.h"

#define BYTES_PER_RUN (8ULL << 30)
#define PATIENCE_SECONDS 120

int64_t bench_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

void bench_report(const char *name, double value)
{
    g_print("%s %.6g\n", name, value);
}

uint64_t bench_count(const Options *options, uint64_t most)
{
    uint64_t slowness = options->link == LINK_SOCKET ? 16 : options->senders;

    return MIN(BYTES_PER_RUN / options->size, most) / slowness /
           (options->brief ? 4 : 1);
}

int bench_fork(void (*run)(const Options *options, int index, int parent),
               const Options *options, int index)
{
    int ends[2];
    pid_t child;

    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    g_assert_no_errno(child = fork());
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(ends[0]);
        run(options, index, ends[1]);
        _exit(0);
    }
    close(ends[1]);
    return ends[0];
}

void bench_tell(int socket, const void *data, size_t len)
{
    g_assert_cmpint(send(socket, data, len, 0), ==, len);
}

void bench_hear(int socket, void *data, size_t len)
{
    g_assert_cmpint(recv(socket, data, len, MSG_WAITALL), ==, len);
}

void bench_meet(int socket)
{
    char byte = 0;

    bench_tell(socket, &byte, 1);
    bench_hear(socket, &byte, 1);
}

static int choose(const char *word, const char *const *words)
{
    for (int i = 0; words[i]; i++) {
        if (g_strcmp0(word, words[i]) == 0) {
            return i;
        }
    }
    g_error("'%s' is not one of: %s", word, g_strjoinv(" ", (char **)words));
}

static Work *parse(int argc, char **argv, Options *options)
{
    static const char *const names[] = { "stream", "latency",      "costs",
                                         "memcpy", "ring",         "socket",
                                         "flag",   "instructions", "polls",
                                         "taps",   "served",       NULL };
    static Work *const works[] = {
        work_stream,   work_latency,    work_costs,    baseline_memcpy,
        baseline_ring, baseline_socket, baseline_flag, work_instructions,
        work_polls,    baseline_taps,   work_served
    };
    static const uint32_t opcodes[] = { PVRDMA_WQE_SEND, PVRDMA_WQE_RDMA_WRITE,
                                        PVRDMA_WQE_RDMA_READ };
    g_autofree char *link = NULL, *operation = NULL;
    const GOptionEntry entries[] = {
        { "link", 0, 0, G_OPTION_ARG_STRING, &link, NULL,
          "fabric|loopback|socket" },
        { "op", 0, 0, G_OPTION_ARG_STRING, &operation, NULL,
          "send|write|read" },
        { "size", 0, 0, G_OPTION_ARG_INT, &options->size, NULL, "BYTES" },
        { "senders", 0, 0, G_OPTION_ARG_INT, &options->senders, NULL, "N" },
        { "peers", 0, 0, G_OPTION_ARG_INT, &options->peers, NULL, "N" },
        { "busy-qps", 0, 0, G_OPTION_ARG_INT, &options->busy_qps, NULL, "N" },
        { "idle-qps", 0, 0, G_OPTION_ARG_INT, &options->idle_qps, NULL, "N" },
        { "vcpus", 0, 0, G_OPTION_ARG_INT, &options->vcpus, NULL, "N" },
        { "signal-all", 0, 0, G_OPTION_ARG_NONE, &options->signal_all, NULL,
          NULL },
        { "copies-once", 0, 0, G_OPTION_ARG_NONE, &options->copies_once, NULL,
          NULL },
        { "beside-bulk", 0, 0, G_OPTION_ARG_NONE, &options->beside_bulk, NULL,
          NULL },
        { "scattered", 0, 0, G_OPTION_ARG_NONE, &options->scattered, NULL,
          NULL },
        { "extended", 0, 0, G_OPTION_ARG_NONE, &options->extended, NULL, NULL },
        { "huge-pages", 0, 0, G_OPTION_ARG_NONE, &options->huge_pages, NULL,
          NULL },
        { "brief", 0, 0, G_OPTION_ARG_NONE, &options->brief, NULL, NULL },
        { "fabric", 0, 0, G_OPTION_ARG_FILENAME, &options->directory, NULL,
          "DIR" },
        { 0 },
    };
    g_autoptr(GOptionContext) context =
        g_option_context_new("stream|latency|costs|memcpy|ring|socket|flag|"
                             "instructions|polls|taps|served");
    GError *error = NULL;

    g_option_context_add_main_entries(context, entries, NULL);
    g_option_context_parse(context, &argc, &argv, &error);
    g_assert_no_error(error);
    options->link =
        choose(link ?: "fabric",
               (const char *[]){ "fabric", "loopback", "socket", NULL });
    options->opcode =
        opcodes[choose(operation ?: "send",
                       (const char *[]){ "send", "write", "read", NULL })];
    return works[choose(argv[1] ?: "", names)];
}

int main(int argc, char **argv)
{
    Options options = {
        .size = MEBIBYTE, .senders = 1, .busy_qps = 1, .vcpus = 1
    };
    int status;

    alarm(PATIENCE_SECONDS);
    parse(argc, argv, &options)(&options);
    while (wait(&status) > 0) {
        g_assert_cmpint(status, ==, 0);
    }
    return 0;
}
