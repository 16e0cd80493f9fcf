/*
 * QEMU's RdmaHostOps.
 *
 * The core calls the operations with the device lock, which may be shared, from
 * QEMU's threads and from its own.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_HOST_H
#define PVRDMA_PCI_HOST_H

#include "hw/net/pvrdma/pvrdma.h"

extern const RdmaHostOps pvrdma_pci_host_ops;

#endif
