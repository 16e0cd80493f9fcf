/*
 * tests/unit.mk has the linker send each FALLIBLE function's calls here.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "failing_calls.h"

#include <errno.h>
#include <glib.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* Goes below 1 once the call has failed. */
static int calls_left;

int fail_call(int nth)
{
    return __atomic_exchange_n(&calls_left, nth, __ATOMIC_RELAXED);
}

bool call_failed(void)
{
    return fail_call(0) <= 0;
}

static bool is_due(void)
{
    if (__atomic_load_n(&calls_left, __ATOMIC_RELAXED) > 0 &&
        !__atomic_sub_fetch(&calls_left, 1, __ATOMIC_RELAXED)) {
        errno = ENOMEM;
        return true;
    }
    return false;
}

/* clang-format off */
#define FALLIBLE(name, Result, failure, parameters, call) \
    Result real_##name parameters __asm__("__real_" #name); \
    Result wrap_##name parameters __asm__("__wrap_" #name); \
    Result wrap_##name parameters \
    { \
        return is_due() ? (failure) : (call); \
    }

/* These are inline in libibverbs, and call through the context. */
static struct ibv_context_ops real;

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
                     struct ibv_send_wr **bad)
{
    return is_due() ? ENOMEM : real.post_send(qp, wr, bad);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
                     struct ibv_recv_wr **bad)
{
    return is_due() ? ENOMEM : real.post_recv(qp, wr, bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
                         struct ibv_recv_wr **bad)
{
    return is_due() ? ENOMEM : real.post_srq_recv(srq, wr, bad);
}

static int req_notify_cq(struct ibv_cq *cq, int solicited)
{
    return is_due() ? ENOMEM : real.req_notify_cq(cq, solicited);
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
    return is_due() ? NULL : real.alloc_mw(pd, type);
}

static struct ibv_context *intercept(struct ibv_context *context)
{
    if (context) {
        if (!real.post_send) {
            real = context->ops;
        }
        context->ops.post_send = post_send;
        context->ops.post_recv = post_recv;
        context->ops.post_srq_recv = post_srq_recv;
        context->ops.req_notify_cq = req_notify_cq;
        context->ops.alloc_mw = alloc_mw;
    }
    return context;
}

FALLIBLE(g_try_malloc0, void *, NULL, (size_t a), real_g_try_malloc0(a))
FALLIBLE(g_try_malloc0_n, void *, NULL, (size_t a, size_t b),
         real_g_try_malloc0_n(a, b))
FALLIBLE(socket, int, -1, (int a, int b, int c), real_socket(a, b, c))
FALLIBLE(accept4, int, -1, (int a, void *b, void *c, int d),
         real_accept4(a, b, c, d))
FALLIBLE(memfd_create, int, -1, (const char *a, unsigned b),
         real_memfd_create(a, b))
FALLIBLE(ftruncate, int, -1, (int a, off_t b), real_ftruncate(a, b))
FALLIBLE(mmap, void *, MAP_FAILED,
         (void *a, size_t b, int c, int d, int e, off_t f),
         real_mmap(a, b, c, d, e, f))
FALLIBLE(mremap, void *, MAP_FAILED,
         (void *a, size_t b, size_t c, int d, void *e),
         real_mremap(a, b, c, d, e))
FALLIBLE(ibv_get_device_list, void *, NULL, (int *a),
         real_ibv_get_device_list(a))
FALLIBLE(ibv_open_device, void *, NULL, (void *a),
         intercept(real_ibv_open_device(a)))
FALLIBLE(ibv_query_device, int, ENOMEM, (void *a, void *b),
         real_ibv_query_device(a, b))
FALLIBLE(ibv_create_comp_channel, void *, NULL, (void *a),
         real_ibv_create_comp_channel(a))
FALLIBLE(ibv_alloc_pd, void *, NULL, (void *a), real_ibv_alloc_pd(a))
FALLIBLE(ibv_reg_mr, void *, NULL, (void *a, void *b, size_t c, int d),
         real_ibv_reg_mr(a, b, c, d))
FALLIBLE(ibv_reg_mr_iova, void *, NULL,
         (void *a, void *b, size_t c, uint64_t d, int e),
         real_ibv_reg_mr_iova(a, b, c, d, e))
FALLIBLE(ibv_create_cq, void *, NULL, (void *a, int b, void *c, void *d, int e),
         real_ibv_create_cq(a, b, c, d, e))
FALLIBLE(ibv_create_srq, void *, NULL, (void *a, void *b),
         real_ibv_create_srq(a, b))
FALLIBLE(ibv_create_qp, void *, NULL, (void *a, void *b),
         real_ibv_create_qp(a, b))
FALLIBLE(mlx5dv_create_qp, void *, NULL, (void *a, void *b, void *c),
         real_mlx5dv_create_qp(a, b, c))
FALLIBLE(ibv_resize_cq, int, ENOMEM, (void *a, int b), real_ibv_resize_cq(a, b))
FALLIBLE(ibv_modify_qp, int, ENOMEM, (void *a, void *b, int c),
         real_ibv_modify_qp(a, b, c))
FALLIBLE(ibv_query_qp, int, ENOMEM, (void *a, void *b, int c, void *d),
         real_ibv_query_qp(a, b, c, d))
FALLIBLE(ibv_create_ah, void *, NULL, (void *a, void *b),
         real_ibv_create_ah(a, b))
/* clang-format on */
