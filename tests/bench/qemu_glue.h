/*
 * QEMU's glue around one device, for files that cannot include QEMU's headers.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef QEMU_GLUE_H
#define QEMU_GLUE_H

#include "hw/net/pvrdma/pvrdma.h"

typedef struct Glue Glue;

/* Sets *ops to QEMU's host operations, which take the result as their host. */
Glue *glue_new(void *ram, uint64_t base, uint64_t bytes,
               const RdmaHostOps **ops);
void glue_set_device(Glue *glue, Pvrdma *pv);
/* For the benchmark's own threads. The operation `unlock` undoes it. */
void glue_lock(Glue *glue);
/* As QEMU does for each vCPU. */
void glue_register_thread(void);
void glue_unregister_thread(void);
void glue_doorbell(Glue *glue, uint64_t offset, uint32_t value);

#endif
