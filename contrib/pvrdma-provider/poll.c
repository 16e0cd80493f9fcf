/*
 * Taking completions, for ibv_poll_cq and for the extended interface.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "provider.h"

/* No QP has this handle. */
#define PURGED UINT64_MAX

/* Returns false if the ring has no completion. */
static bool take(Cq *cq, PvrdmaExtendedCqe *entry)
{
    while (ring_waiting(&cq->ring)) {
        *entry = *(PvrdmaExtendedCqe *)ring_slot(&cq->ring, cq->ring.index);
        ring_consume(&cq->ring);
        if (entry->cqe.qp != PURGED) {
            return true;
        }
    }
    return false;
}

/* The doorbell of an empty poll lends this processor to the device. */
static bool take_first(Cq *cq, PvrdmaExtendedCqe *entry)
{
    uint32_t quiet = __atomic_load_n(&cq->quiet_polls, __ATOMIC_RELAXED);
    bool taken = take(cq, entry);

    if (!taken && !quiet) {
        bool sends_wait = __atomic_load_n(&cq->sends_wait, __ATOMIC_RELAXED);

        __atomic_store_n(&cq->sends_wait, false, __ATOMIC_RELAXED);
        ring_doorbell(cq->verbs.cq.context, PVRDMA_DOORBELL_CQ,
                      cq->handle | PVRDMA_DOORBELL_CQ_POLL |
                          (sends_wait ? PVRDMA_DOORBELL_CQ_SENDS_WAIT : 0));
        quiet = 1 + ring_load(&cq->ring, PVRDMA_CQ_QUIET_POLLS_OFFSET);
        taken = take(cq, entry);
    }
    __atomic_store_n(&cq->quiet_polls, taken ? 0 : quiet - 1, __ATOMIC_RELAXED);
    return taken;
}

/*
 * Statuses and a process's flags have libibverbs' numbers, and so have the
 * other opcodes.
 */
static enum ibv_wc_opcode opcode_of(const PvrdmaCqe *cqe)
{
    return cqe->opcode == PVRDMA_CQE_LOCAL_INV ? IBV_WC_LOCAL_INV : cqe->opcode;
}

static int poll_cq(struct ibv_cq *verbs, int most, struct ibv_wc *completions)
{
    Cq *cq = (Cq *)verbs;
    PvrdmaExtendedCqe entry;
    const PvrdmaCqe *cqe = &entry.cqe;
    int count = 0;

    pthread_spin_lock(&cq->lock);
    while (count < most && (count ? take : take_first)(cq, &entry)) {
        completions[count++] = (struct ibv_wc){
            .wr_id = cqe->wr_id,
            .status = cqe->status,
            .opcode = opcode_of(cqe),
            .byte_len = cqe->byte_len,
            .imm_data = cqe->imm_data,
            .qp_num = cqe->qp >> PVRDMA_CQE_NUMBER_SHIFT,
            .src_qp = cqe->src_qp,
            .wc_flags = cqe->wc_flags,
            .sl = cqe->sl,
        };
    }
    pthread_spin_unlock(&cq->lock);
    return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    ring_at_next_poll(cq, false);
    ring_doorbell(cq->context, PVRDMA_DOORBELL_CQ,
                  ((Cq *)cq)->handle |
                      (solicited_only ? PVRDMA_DOORBELL_CQ_ARM_SOLICITED :
                                        PVRDMA_DOORBELL_CQ_ARM));
    return 0;
}

void poll_add_verbs(struct verbs_context_ops *ops)
{
    ops->poll_cq = poll_cq;
    ops->req_notify_cq = req_notify_cq;
}

void poll_purge(struct ibv_cq *verbs, uint32_t qp_num, bool keep_successes)
{
    Cq *cq = (Cq *)verbs;

    pthread_spin_lock(&cq->lock);
    for (uint32_t i = ring_waiting(&cq->ring); i--;) {
        PvrdmaCqe *cqe = ring_slot(&cq->ring, cq->ring.index + i);

        if (cqe->qp >> PVRDMA_CQE_NUMBER_SHIFT == qp_num &&
            (cqe->status || !keep_successes)) {
            cqe->qp = PURGED;
        }
    }
    pthread_spin_unlock(&cq->lock);
}

static int show(Cq *cq, bool taken)
{
    cq->verbs.cq_ex.wr_id = cq->current.cqe.wr_id;
    cq->verbs.cq_ex.status = cq->current.cqe.status;
    return taken ? 0 : ENOENT;
}

static int start_poll(struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attr)
{
    Cq *cq = (Cq *)verbs;
    int error;

    if (attr && attr->comp_mask) {
        return EINVAL;
    }
    pthread_spin_lock(&cq->lock);
    error = show(cq, take_first(cq, &cq->current));
    if (error) {
        pthread_spin_unlock(&cq->lock);
    }
    return error;
}

static int next_poll(struct ibv_cq_ex *verbs)
{
    Cq *cq = (Cq *)verbs;

    return show(cq, take(cq, &cq->current));
}

static void end_poll(struct ibv_cq_ex *cq)
{
    pthread_spin_unlock(&((Cq *)cq)->lock);
}

#define READER(type, name, value) \
    static type read_##name(struct ibv_cq_ex *cq) \
    { \
        __attribute__((unused)) const PvrdmaExtendedCqe *entry = \
            &((Cq *)cq)->current; \
\
        return value; \
    }

READER(enum ibv_wc_opcode, opcode, opcode_of(&entry->cqe))
READER(uint32_t, byte_len, entry->cqe.byte_len)
READER(uint32_t, imm_data, entry->cqe.imm_data)
READER(uint32_t, qp_num, entry->cqe.qp >> PVRDMA_CQE_NUMBER_SHIFT)
READER(uint32_t, src_qp, entry->cqe.src_qp)
READER(unsigned, wc_flags, entry->cqe.wc_flags)
READER(uint8_t, sl, entry->cqe.sl)
READER(uint64_t, completion_ts, entry->timestamp)
READER(uint32_t, zero, 0)
READER(uint8_t, dlid_path_bits, 0)

void poll_init_readers(struct ibv_cq_ex *cq)
{
    cq->start_poll = start_poll;
    cq->next_poll = next_poll;
    cq->end_poll = end_poll;
    cq->read_opcode = read_opcode;
    cq->read_byte_len = read_byte_len;
    cq->read_imm_data = read_imm_data;
    cq->read_qp_num = read_qp_num;
    cq->read_src_qp = read_src_qp;
    cq->read_wc_flags = read_wc_flags;
    cq->read_sl = read_sl;
    cq->read_completion_ts = read_completion_ts;
    cq->read_vendor_err = cq->read_slid = read_zero;
    cq->read_dlid_path_bits = read_dlid_path_bits;
}
