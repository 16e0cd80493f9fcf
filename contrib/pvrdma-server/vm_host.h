/*
 * The server's RdmaHostOps.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_VM_HOST_H
#define SERVER_VM_HOST_H

#include "hw/net/pvrdma/host/pvrdma_properties.h"

extern const RdmaHostOps vm_host_ops;

#endif
