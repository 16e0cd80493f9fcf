/*
 * Keeping connections alive while the device is paused, and restarting them.
 *
 * soft_receive.c calls it with the device lock, which may be shared, and
 * soft_backend.c with that lock alone.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_PAUSE_H
#define SOFT_PAUSE_H

#include "soft_state.h"

void rdma_soft_receive_while_paused(RdmaDevice *dev, const RocePacket *pkt);
void rdma_soft_restart(SoftBackend *soft);

#endif
