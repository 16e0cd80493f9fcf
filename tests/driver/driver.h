/*
 * A model of the guest's driver and library. It reaches the device only through
 * registers, doorbells and memory, and asserts what the real ones rely on.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef DRIVER_H
#define DRIVER_H

#include "hw/net/pvrdma/pvrdma_abi_commands.h"
#include "sim.h"
#include "hw/net/pvrdma/pvrdma_abi_extension.h"

#define DRIVER_DOORBELL_FRAME 0x123400000ULL
#define DRIVER_QKEY 0x11111111
#define ALL_RIGHTS \
    (PVRDMA_RIGHT_LOCAL_WRITE | PVRDMA_RIGHT_REMOTE_WRITE | \
     PVRDMA_RIGHT_REMOTE_READ | PVRDMA_RIGHT_REMOTE_ATOMIC)

enum {
    GID_IPV4,
    GID_IPV6,
};

typedef struct Pages {
    uint64_t directory;
    uint32_t count;
    uint64_t *addr;
} Pages;

typedef struct Ring {
    SimNode *node;
    Pages pages;
    PvrdmaRingState *state;
    uint32_t first_page;
    uint32_t depth;
    uint32_t stride;
} Ring;

typedef struct Driver {
    SimNode *node;
    uint32_t version;
    uint64_t shared_addr;
    PvrdmaSharedRegion *shared;
    Ring events;
    Ring notifications;
    uint32_t contexts;
} Driver;

/* A context with a PD. */
typedef struct Owner {
    Driver *driver;
    uint32_t context;
    uint32_t pd;
    /* With the extended provider: */
    struct Mr *call_page;
    bool quiet_receives;
    PvrdmaQpOptions options; /* of its new QPs */
} Owner;

typedef struct Mr {
    SimNode *node;
    Pages pages;
    uint64_t iova;
    uint64_t length;
    uint32_t handle;
    uint32_t key;
    uint32_t rkey;
} Mr;

/* A CQ or an SRQ. */
typedef struct Queue {
    Owner owner;
    Ring ring;
    uint32_t handle;
    uint32_t quiet_polls;
} Queue;

typedef struct Qp {
    Owner owner;
    Ring sq;
    Ring rq;
    Queue *send_cq;
    Queue *recv_cq;
    Queue *srq;
    uint32_t handle;
    uint32_t number;
    uint32_t quiet_sends;
} Qp;

typedef struct QpShape {
    uint8_t type;
    uint32_t depth;
    uint32_t max_sge;
    bool signal_all;
    Queue *send_cq;
    Queue *recv_cq;
    Queue *srq;
} QpShape;

/* driver.c: the device and its commands. */
uint32_t reg_read(SimNode *node, uint64_t offset);
void reg_write(SimNode *node, uint64_t offset, uint32_t value);
Pages pages_new(SimNode *node, uint32_t count);
void driver_hand_over(Driver *driver, uint64_t shared);
bool driver_activate(Driver *driver);
/* Fills in a shared region and hands it over, but does not activate. */
Driver *driver_prepare(SimNode *node, uint32_t version);
/* Probes, and binds GID_IPV4 and GID_IPV6. */
Driver *driver_probe(SimNode *node, uint32_t version);
RdmaGid driver_gid(const SimNode *node, int index);
/* Returns whether the command succeeded. The response may be NULL. */
bool driver_try(Driver *driver, PvrdmaRequest request,
                PvrdmaResponse *response);
/* The two halves of that, for a command that has a response. */
bool driver_start(Driver *driver, PvrdmaRequest request);
bool driver_finish(Driver *driver, uint32_t command, PvrdmaResponse *response);
PvrdmaResponse driver_run(Driver *driver, PvrdmaRequest request);
bool driver_destroy(Driver *driver, uint32_t command, uint32_t handle);

Owner owner_kernel(Driver *driver);
Owner owner_process(Driver *driver);
Owner owner_extended(Driver *driver, PvrdmaQpOptions options);

/* Each *_request makes the memory and the command, for a test to spoil. */
PvrdmaRequest mr_request(Owner owner, Mr *mr, uint64_t length, uint32_t offset,
                         uint32_t rights);
Mr *mr_new(Owner owner, uint64_t length, uint32_t offset, uint32_t rights);
PvrdmaRequest cq_request(Owner owner, Queue *cq, uint32_t depth);
Queue *cq_new(Owner owner, uint32_t depth);
PvrdmaRequest srq_request(Owner owner, Queue *srq, uint32_t depth,
                          uint32_t max_sge);
Queue *srq_new(Owner owner, uint32_t depth, uint32_t max_sge);
PvrdmaRequest qp_request(Owner owner, Qp *qp, QpShape shape);
Qp *qp_new(Owner owner, QpShape shape);

bool qp_modify(Qp *qp, uint32_t mask, PvrdmaQpAttr attr);
/* Moves to a state with no other attribute. RESET also zeroes the rings. */
bool qp_move(Qp *qp, uint32_t state);
PvrdmaQpAttr qp_query(Qp *qp);

/* driver_calls.c: the extended provider's calls. Each int is an errno. */
/* Writes the call and rings. The kernel's next command runs it. */
PvrdmaCall *call_start(Owner owner, PvrdmaCall call);
/* The result may be NULL. */
int call_try(Owner owner, PvrdmaCall call, PvrdmaCallResult *result);
PvrdmaCallResult call_run(Owner owner, PvrdmaCall call);
PvrdmaCall join_call(Owner owner, Mr *const *pieces, uint32_t count,
                     uint64_t iova, uint32_t rights);
/* `ring` gets the new ring's memory. */
PvrdmaCall resize_call(const Queue *cq, uint32_t depth, Mr **region,
                       Ring *ring);
/* Returns the region that holds the new ring. */
Mr *cq_resize(Queue *cq, uint32_t depth);
/* Copies the waiting receives to `ring`, which the SRQ is yet to take. */
PvrdmaCall srq_resize_call(Queue *srq, uint32_t depth, Mr **region, Ring *ring);
uint32_t window_new(Owner owner, uint32_t type);
PvrdmaSendWqe bind_wqe(uint32_t key, PvrdmaBind bind);
void qp_post_embedded(Qp *qp, PvrdmaSendWqe wqe, const void *data,
                      uint32_t len);

/* driver_rings.c: the data path. */
void *ring_slot(Ring *ring, uint32_t index);
uint32_t ring_count(const Ring *ring);
void doorbell(Owner owner, uint32_t offset, uint32_t value);

void mr_write(Mr *mr, uint64_t offset, const void *data, size_t len);
void mr_read(Mr *mr, uint64_t offset, void *data, size_t len);
PvrdmaSge mr_sge(const Mr *mr, uint64_t offset, uint32_t length);

/* Publishes the WQE without ringing. wqe.num_sge says how many SGEs follow. */
void qp_queue_send(Qp *qp, PvrdmaSendWqe wqe, const PvrdmaSge *sges);
void qp_ring_send(Qp *qp);
void qp_post_send(Qp *qp, PvrdmaSendWqe wqe, const PvrdmaSge *sges);
/* One of the extension's words, in the page of the ring's state. */
uint32_t *ring_word(const Ring *ring, unsigned offset);
/* These go to the QP's SRQ if it has one. */
Ring *qp_recv_ring(Qp *qp);
void qp_post_recv(Qp *qp, uint64_t id, uint32_t count, const PvrdmaSge *sges);
bool cq_poll(Queue *cq, PvrdmaCqe *cqe);
void cq_arm(Queue *cq, uint32_t how);

bool driver_next_event(Driver *driver, PvrdmaAsyncEvent *event);
bool driver_next_notification(Driver *driver, uint32_t *cq_handle);

#endif
