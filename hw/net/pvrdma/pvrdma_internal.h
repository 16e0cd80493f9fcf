/*
 * The PVRDMA device's registers and event rings.
 *
 * The files of this folder use it, with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PVRDMA_INTERNAL_H
#define PVRDMA_INTERNAL_H

#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/core/rdma_pd.h"
#include "pvrdma.h"
#include "pvrdma_abi_commands.h"
#include "pvrdma_events.h"
#include "pvrdma_orphans.h"
#include "pvrdma_polled.h"

struct Pvrdma {
    RdmaDevice rdma; /* first: see pvrdma_from_rdma */

    uint32_t shared_low;
    uint32_t error;
    uint32_t mask;

    uint32_t jobs; /* register writes that have not taken effect yet */
    uint32_t latest_job; /* only its result is of interest to the guest */
    enum {
        PVRDMA_RESPONSE_NONE,
        PVRDMA_RESPONSE_LATE,
        PVRDMA_RESPONSE_SENT,
    } response; /* atomic: to the latest command */
    PvrdmaCreations creations;

    bool has_shared;
    PvrdmaSharedRegion shared; /* our copy */
    uint64_t unraised_limit; /* see pvrdma_raise_region_limit */
    PvrdmaPolled polled;

    RdmaLock events_lock; /* for the rest, while the device lock is shared */
    uint32_t cause;
    uint32_t masked_vectors; /* raised while the mask was set */
    PvrdmaEventRing events;
    PvrdmaEventRing notifications;
};

static inline Pvrdma *pvrdma_from_rdma(RdmaDevice *dev)
{
    return (Pvrdma *)dev;
}

static inline bool pvrdma_doorbells_are_polled(const RdmaContext *context)
{
    return pvrdma_from_rdma(context->dev)->polled.pages &&
           !rdma_context_is_kernel(context);
}

/* pvrdma_registers.c */
void pvrdma_interrupt(Pvrdma *pv, unsigned vector);

/* pvrdma_device.c. These run in jobs. */
void pvrdma_reset_now(Pvrdma *pv);
int pvrdma_load_shared_region(Pvrdma *pv, uint64_t address);
int pvrdma_activate(Pvrdma *pv);
void pvrdma_raise_region_limit(Pvrdma *pv);

/* pvrdma_faults.c. The first returns a message that the caller frees, or NULL.
 */
char *pvrdma_add_rules(Pvrdma *pv, const char *rules);
/* Returns the error that a rule wants for the command, or 0. */
int pvrdma_inject_command(Pvrdma *pv, const PvrdmaRequest *request,
                          const char *name);

/* pvrdma_commands.c. These return the value for the error register. */
int pvrdma_read_command(Pvrdma *pv, PvrdmaRequest *request);
int pvrdma_run_command(Pvrdma *pv, const PvrdmaRequest *request,
                       PvrdmaResponse *response);
/* Destroys what a command made, as the guest will never learn its handle. */
void pvrdma_undo_command(Pvrdma *pv, const PvrdmaRequest *request,
                         const PvrdmaResponse *response);
/* `late`: the guest has been told that a response will come. */
int pvrdma_respond(Pvrdma *pv, const PvrdmaRequest *request,
                   PvrdmaResponse *response, int error, bool late);
/* Whether the guest can go on while it runs. Prepares for that if so. */
bool pvrdma_detach_command(Pvrdma *pv, const PvrdmaRequest *request);

/* pvrdma_qp_commands.c */
typedef int PvrdmaHandler(Pvrdma *pv, const PvrdmaRequest *request,
                          PvrdmaResponse *response);
PvrdmaHandler pvrdma_create_qp, pvrdma_modify_qp, pvrdma_query_qp;
uint32_t pvrdma_mtu_code(uint32_t bytes);

/* pvrdma_queues.c */
extern const RdmaGuestOps pvrdma_guest_ops;
bool pvrdma_event_is_valid(RdmaDevice *dev, uint32_t type, uint32_t handle);

/* pvrdma_requests.c */
uint32_t pvrdma_access_from_guest(uint32_t flags);
uint32_t pvrdma_access_to_guest(uint32_t access);
uint32_t pvrdma_wqe_bytes(bool send, uint32_t max_sge);
RdmaQueueResult pvrdma_fetch_send(RdmaQp *qp, RdmaSendWr *wr, uint32_t *left);
RdmaQueueResult pvrdma_peek_send(RdmaQp *qp, uint32_t skip, RdmaSendWr *wr,
                                 uint32_t *left);
RdmaQueueResult pvrdma_fetch_recv(void *queue, RdmaRecvWr *wr, uint32_t *left);
RdmaQueueResult pvrdma_peek_recv(void *queue, uint32_t skip, RdmaRecvWr *wr);
/* Return NULL if the sizes are past the limits, or do not fit the pages. */
PvrdmaRing *pvrdma_work_ring_new(Pvrdma *pv, PvrdmaRingLayout layout,
                                 uint32_t max_sge);

#endif
