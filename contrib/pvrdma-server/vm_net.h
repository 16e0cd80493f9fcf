/*
 * A VM's port on the switch.
 *
 * The main thread runs it, and takes the device lock. The device gives frames
 * back with that lock, which may be shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_VM_NET_H
#define SERVER_VM_NET_H

#include "state.h"

char *vm_net_init(Vm *vm);
void vm_net_destroy(Vm *vm);
void vm_net_follow_switch(Vm *vm);
/* As RdmaPortOps.pass_to_nic. */
bool vm_net_pass_frame(void *host, const uint8_t *packet, size_t len);

#endif
