/*
 * Preloaded into QEMU. While the file $HOLD_LOCK exists, this keeps every
 * thread but the first from its next recursive mutex, and makes
 * $HOLD_LOCK.held to say so.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    static __thread __typeof__(pthread_mutex_lock) *real;
    const char *order = getenv("HOLD_LOCK");
    char answer[PATH_MAX];

    real = real ?: dlsym(RTLD_NEXT, "pthread_mutex_lock");
    if (order && mutex->__data.__kind == PTHREAD_MUTEX_RECURSIVE &&
        gettid() != getpid() && !access(order, F_OK)) {
        (void)snprintf(answer, sizeof(answer), "%s.held", order);
        close(creat(answer, 0600));
        while (!access(order, F_OK)) {
            usleep(10000);
        }
    }
    return real(mutex);
}
