/*
 * The server's RdmaHostOps.
 *
 * The core calls the operations with the device lock, which may be shared.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_VM_HOST_H
#define SERVER_VM_HOST_H

#include "hw/net/pvrdma/host/pvrdma_properties.h"

extern const RdmaHostOps vm_host_ops;

#endif
