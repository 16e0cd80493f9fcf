/*
 * signalled-verbs ROUNDS HERTZ: runs the verbs that wait for the device under a
 * timer's signal, as a profiler sends it, on each processor in turn. Prints how
 * many timed out, and then keeps its PD until it is killed.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "connect.h"

static volatile sig_atomic_t signals;
static int timeouts;

static void count_signal(int number)
{
    signals += number == SIGALRM;
}

static bool worked(bool succeeded, const char *what)
{
    check(succeeded || errno == ETIMEDOUT, what);
    timeouts += !succeeded;
    return succeeded;
}

static void use_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
    struct ibv_qp *qp = create_qp(pd, cq);
    struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };

    if (worked(qp, "ibv_create_qp")) {
        errno = ibv_modify_qp(qp, &attr,
                              IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                                  IBV_QP_ACCESS_FLAGS);
        worked(!errno, "ibv_modify_qp");
        check(!ibv_destroy_qp(qp), "ibv_destroy_qp");
    }
}

static void run_round(struct ibv_pd *pd)
{
    static char buffer[16384];
    struct ibv_mr *mr = ibv_reg_mr(pd, buffer, sizeof(buffer), ACCESS);
    struct ibv_port_attr port;
    struct ibv_cq *cq;

    check(!worked(mr, "ibv_reg_mr") || !ibv_dereg_mr(mr), "ibv_dereg_mr");
    errno = ibv_query_port(pd->context, 1, &port);
    worked(!errno, "ibv_query_port");
    cq = ibv_create_cq(pd->context, 16, NULL, NULL, 0);
    if (worked(cq, "ibv_create_cq")) {
        use_qp(pd, cq);
        check(!ibv_destroy_cq(cq), "ibv_destroy_cq");
    }
}

int main(int argc, char **argv)
{
    struct sigaction action = { .sa_handler = count_signal,
                                .sa_flags = SA_RESTART };
    long rounds = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    long hertz = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    struct timeval period = { .tv_usec = hertz > 1 ? 1000000 / hertz : 0 };
    struct ibv_pd *pd = open_device();

    check(rounds && period.tv_usec, "usage: signalled-verbs ROUNDS HERTZ");
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
    for (long round = 0; round < rounds; round++) {
        cpu_set_t one = { 0 };

        CPU_SET(round % sysconf(_SC_NPROCESSORS_ONLN), &one);
        check(!sched_setaffinity(0, sizeof(one), &one), "sched_setaffinity");
        run_round(pd);
    }
    printf("%d %d\n", signals, timeouts);
    check(!fflush(stdout), "fflush");
    for (;;) {
        pause();
    }
}
