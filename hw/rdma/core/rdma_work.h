/*
 * Work requests, from the guest's queues to their completions, and the flush
 * when a QP fails.
 *
 * Doorbells and backends call these with the device lock and, if the device
 * lock is shared, the QP's.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_WORK_H
#define RDMA_WORK_H

#include "rdma_info.h"
#include "rdma_qp.h"

/* For the device layer, without the QP's lock: the guest rang a doorbell. */
void rdma_qp_send_posted(RdmaQp *qp);
RdmaDoorbellResult rdma_qp_recv_posted(RdmaQp *qp);

/*
 * Fetches the next send request, or returns NULL if none may start. A
 * malformed request comes back with its status set. The request lives until
 * it is completed or the backend's stop_qp is called.
 */
RdmaSendWr *rdma_qp_next_send(RdmaQp *qp);
/* Reads a part of the request's payload. */
bool rdma_work_read(RdmaQp *qp, const RdmaSendWr *wr, uint64_t offset,
                    RdmaSink *to, size_t len);
/* Carries out a request that rdma_opcode_is_local, and gives its status. */
RdmaStatus rdma_work_run_local(RdmaQp *qp, const RdmaSendWr *wr);
/*
 * Completes the oldest send request. An error moves an RC QP to ERROR and any
 * other QP to SQE, and flushes the later requests.
 */
void rdma_qp_complete_send(RdmaQp *qp, RdmaStatus status);

/* Returns the same receive request until it is completed, or NULL. */
RdmaRecvWr *rdma_qp_take_recv(RdmaQp *qp);
/* As RdmaGuestOps.peek_recv, for a QP with no SRQ. False if there is none. */
bool rdma_qp_peek_recv(RdmaQp *qp, uint32_t skip, RdmaRecvWr *wr);
/* Completes the taken receive, and fills in wc's wr_id and qp_handle. */
void rdma_qp_complete_recv(RdmaQp *qp, RdmaCompletion *wc);
/*
 * The same for a success, in the open batch. The caller fills in the rest, in
 * place. NULL: nothing has happened, so use rdma_qp_complete_recv.
 */
RdmaCompletion *rdma_qp_batch_recv(RdmaQp *qp);

/* As RdmaGuestOps.peek_send. False if there is none. */
bool rdma_work_peek_send(RdmaQp *qp, uint32_t skip, RdmaSendWr *wr,
                         uint32_t *left);
/* With the QP's lock: has the backend take what is in the ring. */
void rdma_work_kick_and_unlock(RdmaQp *qp);

/* Gives the CQ a completion that no fault rule holds back. */
void rdma_work_publish(RdmaQp *qp, RdmaCq *cq, const RdmaCompletion *wc);

/* Moves to ERROR. A job then stops the backend and flushes every request. */
void rdma_qp_fail(RdmaQp *qp, RdmaEvent event);
/* Stops the QP now, and leaves its event and flush to the device's next run. */
void rdma_qp_abort(RdmaQp *qp);
/* With no QP's lock: fails the oldest QP that rdma_qp_fail_later has listed. */
void rdma_qp_fail_pending(RdmaDevice *dev);

/* For the state machine, and the device's reset. */
void rdma_qp_enter_error(RdmaQp *qp);
void rdma_work_discard(RdmaQp *qp);
void rdma_work_check_drained(RdmaQp *qp);
void rdma_work_free_spares(RdmaDevice *dev);

/* For loading: appends a zeroed request, and checks one that is filled in. */
RdmaSendWr *rdma_work_add_send(RdmaQp *qp);
bool rdma_work_is_valid(const RdmaQp *qp, const RdmaSendWr *wr);

#endif
