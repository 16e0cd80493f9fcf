/*
 * Runs a command at real-time priority, which BusyBox cannot do.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct sched_param high = { .sched_priority = 50 };

    if (argc > 1 && !sched_setscheduler(0, SCHED_FIFO, &high)) {
        execvp(argv[1], argv + 1);
    }
    perror("real-time");
    return 1;
}
