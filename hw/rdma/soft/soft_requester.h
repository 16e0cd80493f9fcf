/*
 * The RC requester: turns send requests into packets (IBA 9.7).
 *
 * The scheduler calls it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_REQUESTER_H
#define SOFT_REQUESTER_H

#include "soft_link.h"

bool rdma_soft_next_request(SoftQp *sqp, SoftOutput *out);

#endif
