/*
 * GLib synchronises with bare futexes, which ThreadSanitizer cannot see. These
 * stand in front of its functions, and say what order each of them gives.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <dlfcn.h>
#include <glib.h>

void acquire(const void *address) __asm__("__tsan_acquire");
void release(const void *address) __asm__("__tsan_release");

#define REAL(name) \
    ({ \
        static __thread __typeof__(name) *real; \
        real ?: (real = dlsym(RTLD_NEXT, #name)); \
    })

#define LOCK(Type, take, give) \
    void take(__typeof__(Type) *lock) \
    { \
        REAL(take)(lock); \
        acquire(lock); \
    } \
    void give(__typeof__(Type) *lock) \
    { \
        release(lock); \
        REAL(give)(lock); \
    }
LOCK(GMutex, g_mutex_lock, g_mutex_unlock)
LOCK(GRWLock, g_rw_lock_reader_lock, g_rw_lock_reader_unlock)
LOCK(GRWLock, g_rw_lock_writer_lock, g_rw_lock_writer_unlock)

void g_cond_wait(GCond *cond, GMutex *mutex)
{
    release(mutex);
    REAL(g_cond_wait)(cond, mutex);
    acquire(mutex);
}

gboolean g_cond_wait_until(GCond *cond, GMutex *mutex, gint64 end_time)
{
    gboolean woken;

    release(mutex);
    woken = REAL(g_cond_wait_until)(cond, mutex, end_time);
    acquire(mutex);
    return woken;
}

typedef struct Pool {
    GFunc func;
    void *user_data;
} Pool;

static void run_pushed(void *data, void *opaque)
{
    Pool *pool = opaque;

    acquire(data);
    pool->func(data, pool->user_data);
    release(pool);
}

GThreadPool *g_thread_pool_new(GFunc func, void *user_data, int max_threads,
                               gboolean exclusive, GError **error)
{
    Pool *pool = g_new(Pool, 1);

    *pool = (Pool){ func, user_data };
    return REAL(g_thread_pool_new)(run_pushed, pool, max_threads, exclusive,
                                   error);
}

gboolean g_thread_pool_push(GThreadPool *pool, void *data, GError **error)
{
    release(data);
    return REAL(g_thread_pool_push)(pool, data, error);
}

void g_thread_pool_free(GThreadPool *pool, gboolean immediate, gboolean wait_)
{
    Pool *ours = pool->user_data;

    REAL(g_thread_pool_free)(pool, immediate, wait_);
    if (wait_) {
        acquire(ours);
        g_free(ours);
    }
}

void g_async_queue_push(GAsyncQueue *queue, void *data)
{
    release(data);
    REAL(g_async_queue_push)(queue, data);
}

void *g_async_queue_try_pop(GAsyncQueue *queue)
{
    void *data = REAL(g_async_queue_try_pop)(queue);

    if (data) {
        acquire(data);
    }
    return data;
}

static __thread GDestroyNotify clear_box;

static void clear_released_box(void *box)
{
    acquire(box);
    if (clear_box) {
        clear_box(box);
    }
}

void g_atomic_rc_box_release_full(void *mem_block, GDestroyNotify clear_func)
{
    release(mem_block);
    clear_box = clear_func;
    REAL(g_atomic_rc_box_release_full)(mem_block, clear_released_box);
}

typedef struct Attached {
    GSourceFuncs funcs;
    const GSourceFuncs *real;
} Attached;

static gboolean dispatch(GSource *source, GSourceFunc callback, void *data)
{
    acquire(source);
    return ((const Attached *)source->source_funcs)
        ->real->dispatch(source, callback, data);
}

/* The record is never freed, as GLib uses it until the source's very end. */
static void hand_over(GSource *source)
{
    Attached *attached = g_new(Attached, 1);

    *attached = (Attached){ *source->source_funcs, source->source_funcs };
    attached->funcs.dispatch = dispatch;
    source->source_funcs = &attached->funcs;
    release(source);
}

guint g_source_attach(GSource *source, GMainContext *context)
{
    if (context && context != g_main_context_default()) {
        hand_over(source);
    }
    return REAL(g_source_attach)(source, context);
}

guint g_idle_add_full(int priority, GSourceFunc function, void *data,
                      GDestroyNotify notify)
{
    g_autoptr(GSource) source = g_idle_source_new();

    g_source_set_priority(source, priority);
    g_source_set_callback(source, function, data, notify);
    hand_over(source);
    return g_source_attach(source, NULL);
}
