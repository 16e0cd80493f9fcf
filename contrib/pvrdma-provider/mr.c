/*
 * Memory regions and windows.
 *
 * The kernel driver pins at most 1 GiB for a region, and drops its iova. For
 * any other region it pins pieces, which the device joins under one more key.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "provider.h"

#define PIECE_BYTES (PVRDMA_DIRECTORY_MAX_PAGES * PAGE_BYTES)
#define WHOLE_ONLY \
    (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
     IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND)

typedef struct Mr {
    struct verbs_mr verbs;
    uint64_t iova;
    struct verbs_mr *pieces;
    uint32_t piece_count;
} Mr;

/* The device ends a joined region with its first piece to go. */
static int release(Mr *mr)
{
    for (; mr->piece_count; mr->piece_count--) {
        int error = ibv_cmd_dereg_mr(&mr->pieces[mr->piece_count - 1]);

        if (error) {
            return error;
        }
    }
    free(mr->pieces);
    return 0;
}

static int pin_pieces(Mr *mr, struct ibv_pd *pd, uint8_t *start, size_t length,
                      int access)
{
    size_t offset = (uintptr_t)start % PAGE_BYTES;

    mr->pieces =
        calloc((offset + length - 1) / PIECE_BYTES + 1, sizeof(*mr->pieces));
    if (!mr->pieces) {
        return ENOMEM;
    }
    for (size_t done = 0, part; done < length; done += part, offset = 0) {
        int error;

        part = length - done < PIECE_BYTES - offset ? length - done :
                                                      PIECE_BYTES - offset;
        error = buffer_register(pd, start + done, part, access,
                                &mr->pieces[mr->piece_count]);
        if (error) {
            return error;
        }
        mr->piece_count++;
    }
    return 0;
}

static int join(Mr *mr, struct ibv_pd *pd, int access)
{
    PvrdmaCall call = { .opcode = PVRDMA_CALL_JOIN,
                        .object = ((Pd *)pd)->handle,
                        .join = { mr->iova, access, mr->piece_count } };
    int error;

    for (uint32_t i = 0; i < mr->piece_count; i++) {
        call.join.keys[i] = mr->pieces[i].ibv_mr.lkey;
    }
    error = call_device(pd->context, &call);
    mr->verbs.ibv_mr.lkey = call.result.lkey;
    mr->verbs.ibv_mr.rkey = call.result.rkey;
    return error;
}

static int acquire(Mr *mr, struct ibv_pd *pd, void *start, size_t length,
                   uint64_t iova, int access)
{
    uintptr_t address = (uintptr_t)start;
    bool plain;
    int error;

    /*
     * Linux refuses an iova at another offset in its page, for every adapter.
     */
    if (!length || length > context_of(pd->context)->offer.max_mr_size ||
        (!(access & IBV_ACCESS_ZERO_BASED) && (iova ^ address) % PAGE_BYTES)) {
        return EINVAL;
    }
    mr->iova = access & IBV_ACCESS_ZERO_BASED ? 0 : iova;
    plain = mr->iova == address && address % PAGE_BYTES + length <= PIECE_BYTES;
    error =
        pin_pieces(mr, pd, start, length,
                   access & ~IBV_ACCESS_ZERO_BASED & ~(plain ? 0 : WHOLE_ONLY));
    if (!error) {
        mr->verbs = mr->pieces[0];
        mr->verbs.access = access;
        error = plain ? 0 : join(mr, pd, access);
    }
    if (error) {
        release(mr);
    }
    return error;
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *start, size_t length,
                             uint64_t iova, int access)
{
    Mr *mr = calloc(1, sizeof(*mr));
    int error = mr ? acquire(mr, pd, start, length, iova, access) : ENOMEM;

    if (error) {
        free(mr);
        return fail(error);
    }
    return &mr->verbs.ibv_mr;
}

static int check_unbound(const struct verbs_mr *mr)
{
    const struct ibv_mr *verbs = &mr->ibv_mr;

    if (!(mr->access & IBV_ACCESS_MW_BIND) || !((Pd *)verbs->pd)->windows) {
        return 0;
    }
    return call_device(verbs->context,
                       &(PvrdmaCall){ .opcode = PVRDMA_CALL_CHECK_UNBOUND,
                                      .object = verbs->lkey });
}

static int dereg_mr(struct verbs_mr *mr)
{
    int error = check_unbound(mr) ?: release((Mr *)mr);

    if (!error) {
        free(mr);
    }
    return error;
}

/*
 * A new region takes over the key, so a failure leaves the old one as it was.
 */
static int rereg_mr(struct verbs_mr *verbs, int flags, struct ibv_pd *pd,
                    void *start, size_t length, int access)
{
    bool moves = flags & IBV_REREG_MR_CHANGE_TRANSLATION;
    struct ibv_mr *public = &verbs->ibv_mr;
    PvrdmaCall call = { .opcode = PVRDMA_CALL_SWAP_KEYS,
                        .object = public->lkey };
    Mr *mr = (Mr *)verbs, next = { 0 };
    int error =
        check_unbound(verbs) ?:
                               acquire(
                                   &next, flags & IBV_REREG_MR_CHANGE_PD ? pd : public->pd,
                moves ? start : public->addr, moves ? length : public->length,
                moves ? (uintptr_t)start : mr->iova,
                flags & IBV_REREG_MR_CHANGE_ACCESS ? access : verbs->access);

    if (error) {
        return errno = error;
    }
    call.other_key = next.verbs.ibv_mr.lkey;
    error = call_device(public->context, &call);
    release(error ? &next : mr);
    if (error) {
        return errno = error;
    }
    next.verbs.ibv_mr = (struct ibv_mr){ public->context,
                                         public->pd,
                                         public->addr,
                                         public->length,
                                         next.verbs.ibv_mr.handle,
                                         call.result.lkey,
                                         call.result.rkey };
    *mr = next;
    return 0;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *verbs, enum ibv_mw_type type)
{
    Pd *pd = (Pd *)verbs;
    PvrdmaCall call = { .opcode = PVRDMA_CALL_CREATE_WINDOW,
                        .object = pd->handle,
                        .window_type = type };
    struct ibv_mw *window;

    if (!(context_of(verbs->context)->offer.features & PVRDMA_OFFERS_WINDOWS)) {
        return fail(EOPNOTSUPP);
    }
    window = malloc(sizeof(*window));
    if (!window || call_device(verbs->context, &call)) {
        free(window);
        return NULL;
    }
    *window = (struct ibv_mw){ verbs->context, verbs, call.result.rkey,
                               .type = type };
    pd->users++;
    pd->windows++;
    return window;
}

static int dealloc_mw(struct ibv_mw *window)
{
    Pd *pd = (Pd *)window->pd;
    int error = call_device(window->context,
                            &(PvrdmaCall){ .opcode = PVRDMA_CALL_DESTROY_WINDOW,
                                           .object = pd->handle,
                                           .other_key = window->rkey });

    if (!error) {
        pd->windows--;
        pd->users--;
        free(window);
    }
    return error;
}

void mr_add_verbs(struct verbs_context_ops *ops)
{
    ops->reg_mr = reg_mr;
    ops->rereg_mr = rereg_mr;
    ops->dereg_mr = dereg_mr;
    ops->alloc_mw = alloc_mw;
    ops->dealloc_mw = dealloc_mw;
}
