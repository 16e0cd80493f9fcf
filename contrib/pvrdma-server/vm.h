/*
 * A VM's life cycle.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_VM_H
#define SERVER_VM_H

#include "state.h"

/* Takes the configuration. Returns NULL, or a message that the caller frees. */
char *vm_add(Server *server, VmConfig *config);
/* Takes a name or a QOM path. */
Vm *vm_find(const Server *server, const char *name);
/* The VM goes a little later. */
void vm_remove(Vm *vm);
void vm_install_signal_handlers(void);

#endif
