/*
 * The monitor's view of the device.
 *
 * The monitor calls it with the BQL. It takes the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_PCI_QUERY_H
#define PVRDMA_PCI_QUERY_H

#include "pvrdma_pci_state.h"

ObjectPropertyAccessor pvrdma_pci_get_stats;
RdmaInfo *pvrdma_pci_query(Object *object, bool with_qps);
void pvrdma_pci_print(Object *object, GString *text);
uint32_t pvrdma_pci_inject(Object *object, const char *const *words,
                           Error **errp);
bool pvrdma_pci_clear_faults(Object *object, uint32_t rule);
RdmaFaultInfoList *pvrdma_pci_query_faults(Object *object);

#endif
