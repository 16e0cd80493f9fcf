/*
 * QEMU's RdmaHostOps.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_HOST_H
#define PVRDMA_PCI_HOST_H

#include "hw/net/pvrdma/pvrdma.h"

extern const RdmaHostOps pvrdma_pci_host_ops;

#endif
