/*
 * Interrupts and the two event rings.
 *
 * An event that does not fit its ring waits in the device, once for each object
 * and kind. So a process can neither use up memory nor crowd out the events of
 * another process.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_EVENTS_H
#define PVRDMA_EVENTS_H

#include "pvrdma_state.h"

/* The vector goes out now, or when the guest unmasks it. */
void pvrdma_interrupt(Pvrdma *pv, unsigned vector);
void pvrdma_raise_unmasked(Pvrdma *pv);

/* The vector says which of the two rings this is. */
bool pvrdma_events_open(PvrdmaEventRing *events, Pvrdma *pv, unsigned vector,
                        const PvrdmaRingPages *pages);
/* Safe on a ring that is not open. */
void pvrdma_events_close(PvrdmaEventRing *events);

/* CQ notifications have no type: pass 0. */
void pvrdma_events_post(PvrdmaEventRing *events, uint32_t type,
                        uint32_t handle);
void pvrdma_events_cancel(PvrdmaEventRing *events, uint32_t type,
                          uint32_t handle);
/* The same for asynchronous events, by the core's names. */
void pvrdma_events_post_async(RdmaDevice *dev, RdmaEvent event,
                              uint32_t handle);
void pvrdma_events_cancel_async(RdmaDevice *dev, RdmaEvent first,
                                RdmaEvent last, uint32_t handle);

/*
 * Loading opens the ring. The waiting events load later, after their objects.
 */
void pvrdma_events_serialize(PvrdmaEventRing *events, Pvrdma *pv,
                             unsigned vector, RdmaStateStream *stream);
void pvrdma_events_serialize_waiting(PvrdmaEventRing *events,
                                     RdmaStateStream *stream);

#endif
