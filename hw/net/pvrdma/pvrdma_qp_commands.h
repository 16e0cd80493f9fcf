/*
 * The commands that create, modify and query QPs.
 *
 * pvrdma_commands.c calls it from jobs, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_QP_COMMANDS_H
#define PVRDMA_QP_COMMANDS_H

#include "pvrdma_state.h"

typedef int PvrdmaHandler(Pvrdma *pv, const PvrdmaRequest *request,
                          PvrdmaResponse *response);
PvrdmaHandler pvrdma_create_qp, pvrdma_modify_qp, pvrdma_query_qp;
uint32_t pvrdma_mtu_code(uint32_t bytes);

#endif
