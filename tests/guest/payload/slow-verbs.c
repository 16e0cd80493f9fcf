/*
 * Preloaded into QEMU, this holds up a call for as long as /run/block-CALL
 * exists, and makes /run/blocked-CALL to say so.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <unistd.h>

static void hold_up(const char *order, const char *answer)
{
    if (!access(order, F_OK)) {
        close(creat(answer, 0600));
    }
    while (!access(order, F_OK)) {
        usleep(50000);
    }
}

#define SLOW(Result, name, parameters, ...) \
    Result name parameters \
    { \
        __typeof__(name) *real = dlsym(RTLD_NEXT, #name); \
\
        hold_up("/run/block-" #name, "/run/blocked-" #name); \
        return real(__VA_ARGS__); \
    }

/* clang-format off */
SLOW(struct ibv_pd *, ibv_alloc_pd, (struct ibv_context *context), context)
SLOW(int, ibv_dealloc_pd, (struct ibv_pd *pd), pd)
SLOW(struct ibv_qp *, ibv_create_qp,
     (struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr),
     pd, qp_init_attr)
SLOW(int, ibv_modify_qp,
     (struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask),
     qp, attr, attr_mask)
SLOW(int, ibv_destroy_qp, (struct ibv_qp *qp), qp)
/* clang-format on */
