/*
 * Keeping the host's signal handlers off the device's threads, as QEMU keeps
 * them off its own. GLib's threads inherit their creator's mask.
 *
 * Each thread calls rdma_block_signals before its work. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_SIGNALS_H
#define RDMA_SIGNALS_H

#include <signal.h>
#include <stddef.h>

static inline void rdma_block_signals(void)
{
    sigset_t signals;

    sigfillset(&signals);
    /* A blocked fault signal kills the process without running its handler. */
    sigdelset(&signals, SIGBUS);
    sigdelset(&signals, SIGFPE);
    sigdelset(&signals, SIGILL);
    sigdelset(&signals, SIGSEGV);
    sigdelset(&signals, SIGSYS);
    /* The server sends SIGURG to free a thread that is stuck in a write. */
    sigdelset(&signals, SIGURG);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

#endif
