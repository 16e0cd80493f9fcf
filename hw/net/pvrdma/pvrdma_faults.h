/*
 * Fault rules from the faults= property, and for commands.
 *
 * The host and jobs call it, with the device lock held exclusively.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_FAULTS_H
#define PVRDMA_FAULTS_H

#include "pvrdma_state.h"

/* Returns NULL, or a message that the caller frees. */
char *pvrdma_add_rules(Pvrdma *pv, const char *rules);
/* These return the error that a rule wants, or 0. */
int pvrdma_inject_command(Pvrdma *pv, const PvrdmaRequest *request,
                          const char *name);
int pvrdma_inject_call(Pvrdma *pv, unsigned operation, const char *name);

#endif
