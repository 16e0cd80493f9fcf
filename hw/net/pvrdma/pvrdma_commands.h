/*
 * The command channel. Each int is the value for the error register.
 *
 * pvrdma_registers.c calls it, mostly from jobs, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_COMMANDS_H
#define PVRDMA_COMMANDS_H

#include "pvrdma_state.h"

int pvrdma_read_command(Pvrdma *pv, PvrdmaRequest *request);
int pvrdma_run_command(Pvrdma *pv, const PvrdmaRequest *request,
                       PvrdmaResponse *response);
/* Destroys what a command made, as the guest will never learn the handle. */
void pvrdma_undo_command(Pvrdma *pv, const PvrdmaRequest *request,
                         const PvrdmaResponse *response);
/* `late`: the guest has been told that a response will come. */
int pvrdma_respond(Pvrdma *pv, const PvrdmaRequest *request,
                   PvrdmaResponse *response, int error, bool late);
/* Returns true, and clears the response, if the guest may go on meanwhile. */
bool pvrdma_detach_command(Pvrdma *pv, const PvrdmaRequest *request);

#endif
