/*
 * QP numbers and remote keys from before a migration.
 *
 * The guest and its peers still know them, and two adapters of one model count
 * alike. So no new object may get one. An adapter may offer the same number
 * again and again, so a placeholder takes it, in a PD that has no QP of the
 * guest's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_retired.h"

#include "hw/rdma/core/rdma_mr.h"

static void retire(VerbsBackend *verbs, VerbsNumbered kind, uint32_t number)
{
    GHashTable **numbers = &verbs->retired.numbers[kind];

    *numbers = *numbers ?: g_hash_table_new(NULL, NULL);
    g_hash_table_add(*numbers, GUINT_TO_POINTER(number));
}

void rdma_verbs_retire_qp(VerbsBackend *verbs, uint32_t number)
{
    retire(verbs, VERBS_QP, number);
}

/* The guest chooses the low byte of a window's key. */
void rdma_verbs_retire_key(VerbsBackend *verbs, uint32_t rkey)
{
    retire(verbs, VERBS_REGION, rkey);
    retire(verbs, VERBS_WINDOW, rkey >> RDMA_KEY_INDEX_SHIFT);
}

bool rdma_verbs_is_retired(const VerbsBackend *verbs, VerbsNumbered kind,
                           const void *object)
{
    GHashTable *numbers = verbs->retired.numbers[kind];
    uint32_t number =
        kind == VERBS_QP     ? ((const struct ibv_qp *)object)->qp_num :
        kind == VERBS_REGION ? ((const struct ibv_mr *)object)->rkey :
                               ((const struct ibv_mw *)object)->rkey >>
                                   RDMA_KEY_INDEX_SHIFT;

    return numbers && g_hash_table_contains(numbers, GUINT_TO_POINTER(number));
}

static int destroy(VerbsNumbered kind, void *object)
{
    return kind == VERBS_QP     ? ibv_destroy_qp(object) :
           kind == VERBS_REGION ? ibv_dereg_mr(object) :
                                  ibv_dealloc_mw(object);
}

void rdma_verbs_forget_retired(VerbsBackend *verbs)
{
    VerbsRetired *retired = &verbs->retired;

    for (VerbsNumbered kind = 0; kind < VERBS_NUMBERED_KINDS; kind++) {
        for (GSList *each = retired->placeholders[kind]; each;
             each = each->next) {
            destroy(kind, each->data);
        }
        g_clear_pointer(&retired->placeholders[kind], g_slist_free);
        g_clear_pointer(&retired->numbers[kind], g_hash_table_destroy);
    }
    g_clear_pointer(&retired->cq, ibv_destroy_cq);
}

static struct ibv_qp *new_placeholder_qp(VerbsBackend *verbs)
{
    struct ibv_cq *cq = verbs->retired.cq =
        verbs->retired.cq ?:
                            ibv_create_cq(verbs->port.context, 1, NULL, NULL, 0);
    struct ibv_qp_init_attr init = { .send_cq = cq,
                                     .recv_cq = cq,
                                     .cap = { 1, 1, 1, 1, 0 },
                                     .qp_type = IBV_QPT_RC };

    return cq ? rdma_verbs_provider_create_qp(verbs->provider,
                                              verbs->invalid_mr->pd, init) :
                NULL;
}

static void *new_placeholder(VerbsBackend *verbs, VerbsNumbered kind)
{
    struct ibv_mr *invalid = verbs->invalid_mr;

    if (kind == VERBS_QP) {
        return new_placeholder_qp(verbs);
    }
    return kind == VERBS_REGION ?
               (void *)(ibv_reg_mr)(invalid->pd, invalid->addr, 1, 0) :
               (void *)ibv_alloc_mw(invalid->pd, IBV_MW_TYPE_2);
}

/* Without the lock: only this job uses the retired numbers. */
static int discard(VerbsBackend *verbs, VerbsNumbered kind, void *object)
{
    GSList **kept = &verbs->retired.placeholders[kind];
    int error = destroy(kind, object);

    while (!error && (object = new_placeholder(verbs, kind))) {
        if (!rdma_verbs_is_retired(verbs, kind, object)) {
            return destroy(kind, object);
        }
        *kept = g_slist_prepend(*kept, object);
    }
    return error;
}

int rdma_verbs_create_unretired(VerbsBackend *verbs, VerbsNumbered kind,
                                VerbsCreate *create, void *opaque, void **made)
{
    GHashTable *numbers = verbs->retired.numbers[kind];
    uint32_t attempts = 1 + (numbers ? g_hash_table_size(numbers) : 0);
    int error = 0;

    while (!error && attempts--) {
        error = create(opaque, made);
        if (error || !rdma_verbs_is_retired(verbs, kind, *made)) {
            return error;
        }
        error = VERBS_UNLOCKED(verbs, discard(verbs, kind, *made));
        *made = NULL;
    }
    return rdma_verbs_host_error(
        verbs, "avoid the numbers from before the migration", error ?: EEXIST);
}
