/*
 * The fast path for short RC messages on the same-host link.
 *
 * The scheduler and soft_receive.c call it with the device lock, which may be
 * shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_FAST_PATH_H
#define SOFT_FAST_PATH_H

#include "hw/rdma/soft/rc/rc_qp.h"
#include "hw/rdma/soft/shm/shm_link.h"

/* With the QP's lock. Returns false if the QP has more to send. */
bool rdma_soft_send_batch(SoftQp *sqp);
/*
 * With a priority ring's reading end, and no QP's lock. Returns false if the
 * ring's next packet is for the slow path.
 */
bool rdma_soft_receive_batch(SoftRing *ring, SoftPollRound *round);

#endif
