/*
 * Messages about a QEMU that is set up wrongly.
 *
 * The VM's thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_VM_ADVICE_H
#define SERVER_VM_ADVICE_H

#include "state.h"

typedef enum VmAdvice {
    VM_UNSHARED_RAM,
    VM_PART_OF_A_FILE,
    VM_TOO_MANY_MAPPINGS,
    VM_NO_DRIVER,
    VM_SECOND_QEMU,
    VM_UNKNOWN_REQUEST,
} VmAdvice;

/* Logs each piece of advice once for each connection. */
void vm_advise(Vm *vm, VmAdvice advice);

#endif
