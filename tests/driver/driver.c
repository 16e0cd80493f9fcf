/*
 * The driver model: probing, commands and objects.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "driver.h"

#define EVENT_RING_PAGES 4
/* Unrelated to any DMA address. */
#define PROCESS_ADDRESS 0x7f1234560000ULL

uint32_t reg_read(SimNode *node, uint64_t offset)
{
    const SimRemote *remote = node->sim->world->remote;

    return remote ? remote->access_register(node, false, offset, 0) :
                    pvrdma_register_read(node->pv, offset, 4);
}

void reg_write(SimNode *node, uint64_t offset, uint32_t value)
{
    const SimRemote *remote = node->sim->world->remote;

    if (remote) {
        remote->access_register(node, true, offset, value);
    } else if (pvrdma_register_write(node->pv, offset, value, 4)) {
        sim_wait_for_jobs(node);
    }
}

Pages pages_new(SimNode *node, uint32_t count)
{
    Pages pages = { sim_new_page(node), count,
                    sim_alloc(node->sim, count * sizeof(uint64_t)) };
    uint64_t *tables = sim_ram(node, pages.directory);

    for (uint32_t i = 0; i < count; i++) {
        uint64_t *table;

        if (i % 512 == 0) {
            tables[i / 512] = sim_new_page(node);
        }
        table = sim_ram(node, tables[i / 512]);
        if (node->page_run && i % node->page_run == 0) {
            sim_next_page(node);
        }
        table[i % 512] = pages.addr[i] =
            node->page_run ? sim_next_page(node) : sim_new_page(node);
    }
    return pages;
}

static uint32_t pages_for(uint64_t bytes)
{
    return (bytes + RDMA_PAGE_MASK) / RDMA_PAGE_BYTES;
}

static uint32_t stride_for(uint32_t header, uint32_t max_sge)
{
    return 1U << g_bit_storage(header + 16 * max_sge - 1);
}

static Ring ring_in(SimNode *node, Pages pages, uint32_t first_page,
                    uint32_t depth, uint32_t stride)
{
    PvrdmaRingState *states = sim_ram(node, pages.addr[0]);

    return (Ring){ node, pages, &states[1], first_page, depth, stride };
}

static Ring ring_new(SimNode *node, uint32_t depth, uint32_t stride)
{
    return ring_in(node,
                   pages_new(node, 1 + pages_for((uint64_t)depth * stride)), 1,
                   depth, stride);
}

static Ring event_ring_new(SimNode *node, uint32_t stride,
                           PvrdmaRingPages *info)
{
    Pages pages = pages_new(node, EVENT_RING_PAGES);

    *info = (PvrdmaRingPages){ pages.count, 0, pages.directory };
    /* Not a power of two, and masked all the same, as the real driver does. */
    return ring_in(node, pages, 1, (pages.count - 1) * RDMA_PAGE_BYTES / stride,
                   stride);
}

void driver_hand_over(Driver *driver, uint64_t shared)
{
    reg_write(driver->node, PVRDMA_REGISTER_SHARED_LOW, (uint32_t)shared);
    reg_write(driver->node, PVRDMA_REGISTER_SHARED_HIGH, shared >> 32);
}

bool driver_activate(Driver *driver)
{
    reg_write(driver->node, PVRDMA_REGISTER_CONTROL, PVRDMA_CONTROL_ACTIVATE);
    return !reg_read(driver->node, PVRDMA_REGISTER_ERROR);
}

Driver *driver_prepare(SimNode *node, uint32_t version)
{
    Driver *driver = sim_alloc(node->sim, sizeof(*driver));
    PvrdmaSharedRegion *shared;

    g_assert_cmpuint(reg_read(node, PVRDMA_REGISTER_VERSION), ==, 20);
    driver->node = node;
    driver->version = version;
    driver->shared_addr = sim_new_page(node);
    shared = driver->shared = sim_ram(node, driver->shared_addr);
    shared->driver_version = version;
    shared->cmd_slot_dma = sim_new_page(node);
    shared->resp_slot_dma = sim_new_page(node);
    shared->uar_pfn64 = DRIVER_DOORBELL_FRAME;
    driver->events = event_ring_new(node, 8, &shared->async_ring_pages);
    driver->notifications = event_ring_new(node, 4, &shared->cq_ring_pages);
    driver_hand_over(driver, driver->shared_addr);
    return driver;
}

RdmaGid driver_gid(const SimNode *node, int index)
{
    uint8_t host = 1 + (node - node->sim->nodes);

    if (sim_adapter.addresses) {
        return sim_adapter.addresses[index];
    }
    if (index == GID_IPV4) {
        return (RdmaGid){ { [10] = 0xff, 0xff, 192, 0, 2, host } };
    }
    return (RdmaGid){ { 0x20, 0x01, 0x0d, 0xb8, [15] = host } };
}

Driver *driver_probe(SimNode *node, uint32_t version)
{
    Driver *driver = driver_prepare(node, version);

    g_assert_cmpuint(driver->shared->caps.gid_types, ==, 2);
    reg_write(node, PVRDMA_REGISTER_MASK, 0);
    g_assert_true(driver_activate(driver));
    for (int index = GID_IPV4; index <= GID_IPV6; index++) {
        PvrdmaRequest bind = { .cmd = PVRDMA_COMMAND_CREATE_BIND,
                               .create_bind = { .index = index,
                                                .gid_type = 2 } };
        RdmaGid gid = driver_gid(node, index);

        memcpy(bind.create_bind.new_gid, &gid, sizeof(gid));
        driver_run(driver, bind);
    }
    return driver;
}

static bool waits_for(uint32_t command)
{
    static const uint8_t waited[] = {
        0, 1, 2, 4, 6, 9, 10, 11, 13, 17, 19, 21
    };

    return command < UINT8_MAX && memchr(waited, (int)command, sizeof(waited));
}

bool driver_start(Driver *driver, PvrdmaRequest request)
{
    SimNode *node = driver->node;

    memcpy(sim_ram(node, driver->shared->cmd_slot_dma), &request,
           sizeof(request));
    reg_write(node, PVRDMA_REGISTER_REQUEST, 0);
    return !reg_read(node, PVRDMA_REGISTER_ERROR);
}

bool driver_finish(Driver *driver, uint32_t command, PvrdmaResponse *response)
{
    SimNode *node = driver->node;
    const PvrdmaResponse *slot = sim_ram(node, driver->shared->resp_slot_dma);

    if (!node->vectors[PVRDMA_VECTOR_RESPONSE]) {
        sim_wait_for_jobs(node);
    }
    g_assert_cmpuint(node->vectors[PVRDMA_VECTOR_RESPONSE], ==, 1);
    node->vectors[PVRDMA_VECTOR_RESPONSE] = 0;
    if (response) {
        *response = *slot;
    }
    return slot->ack == (PVRDMA_RESPONSE_BIT | command) &&
           !(command == PVRDMA_COMMAND_MODIFY_QP && slot->err);
}

bool driver_try(Driver *driver, PvrdmaRequest request, PvrdmaResponse *response)
{
    bool started = driver_start(driver, request);

    if (started && waits_for(request.cmd)) {
        return driver_finish(driver, request.cmd, response);
    }
    g_assert_cmpuint(driver->node->vectors[PVRDMA_VECTOR_RESPONSE], ==, 0);
    return started;
}

PvrdmaResponse driver_run(Driver *driver, PvrdmaRequest request)
{
    PvrdmaResponse response = { 0 };

    g_assert_true(driver_try(driver, request, &response));
    return response;
}

bool driver_destroy(Driver *driver, uint32_t command, uint32_t handle)
{
    return driver_try(
        driver, (PvrdmaRequest){ .cmd = command, .handle = handle }, NULL);
}

static Owner owner_new(Driver *driver, uint32_t context)
{
    PvrdmaRequest request = { .cmd = PVRDMA_COMMAND_CREATE_PD,
                              .handle = context };

    return (Owner){ driver, context, .pd = driver_run(driver, request).handle };
}

Owner owner_kernel(Driver *driver)
{
    return owner_new(driver, 0);
}

static uint32_t context_new(Driver *driver)
{
    PvrdmaRequest request = {
        .cmd = PVRDMA_COMMAND_CREATE_UC,
        .doorbell_frame = DRIVER_DOORBELL_FRAME + ++driver->contexts,
    };
    uint32_t context = driver_run(driver, request).handle;

    g_assert_cmpuint(context, ==, driver->contexts);
    return context;
}

Owner owner_process(Driver *driver)
{
    return owner_new(driver, context_new(driver));
}

Owner owner_extended(Driver *driver, PvrdmaQpOptions options)
{
    Owner owner = { driver, .context = context_new(driver) };
    Mr *page;

    doorbell(owner, PVRDMA_DOORBELL_CALL, PVRDMA_CALL_ANNOUNCE);
    page = mr_new(owner_new(driver, owner.context), RDMA_PAGE_BYTES, 0,
                  PVRDMA_RIGHT_LOCAL_WRITE);
    owner = owner_new(driver, owner.context);
    owner.call_page = page;
    owner.options = options;
    owner.quiet_receives =
        call_run(owner, (PvrdmaCall){ .opcode = PVRDMA_CALL_QUERY })
            .offer.features &
        PVRDMA_OFFERS_QUIET_RECEIVES;
    return owner;
}

PvrdmaRequest mr_request(Owner owner, Mr *mr, uint64_t length, uint32_t offset,
                         uint32_t rights)
{
    SimNode *node = owner.driver->node;

    *mr = (Mr){ .node = node,
                .pages = pages_new(node, pages_for(offset + length)),
                .iova = PROCESS_ADDRESS + offset,
                .length = length };
    return (PvrdmaRequest){
        .cmd = PVRDMA_COMMAND_CREATE_MR,
        .create_mr = { mr->iova, length, mr->pages.directory, owner.pd, rights,
                       0, mr->pages.count },
    };
}

Mr *mr_new(Owner owner, uint64_t length, uint32_t offset, uint32_t rights)
{
    Mr *mr = sim_alloc(owner.driver->node->sim, sizeof(*mr));
    PvrdmaResponse response =
        driver_run(owner.driver, mr_request(owner, mr, length, offset, rights));

    mr->handle = response.create_mr.mr_handle;
    mr->key = response.create_mr.lkey;
    mr->rkey = response.create_mr.rkey;
    return mr;
}

PvrdmaRequest cq_request(Owner owner, Queue *cq, uint32_t depth)
{
    *cq = (Queue){ owner, .ring = ring_new(owner.driver->node, depth, 64) };
    return (PvrdmaRequest){
        .cmd = PVRDMA_COMMAND_CREATE_CQ,
        .create_cq = { cq->ring.pages.directory, owner.context, depth,
                       cq->ring.pages.count },
    };
}

Queue *cq_new(Owner owner, uint32_t depth)
{
    Queue *cq = sim_alloc(owner.driver->node->sim, sizeof(*cq));
    PvrdmaResponse response =
        driver_run(owner.driver, cq_request(owner, cq, depth));

    cq->handle = response.create_cq.cq_handle;
    g_assert_cmpuint(response.create_cq.cqe, ==, depth);
    g_assert_cmpuint(cq->handle, <, owner.driver->shared->caps.max_cq);
    return cq;
}

PvrdmaRequest srq_request(Owner owner, Queue *srq, uint32_t depth,
                          uint32_t max_sge)
{
    *srq = (Queue){ owner, .ring = ring_new(owner.driver->node, depth,
                                            stride_for(16, max_sge)) };
    return (PvrdmaRequest){
        .cmd = PVRDMA_COMMAND_CREATE_SRQ,
        .create_srq = { .pdir_dma = srq->ring.pages.directory,
                        .pd_handle = owner.pd,
                        .nchunks = srq->ring.pages.count,
                        .attrs = { .max_wr = depth, .max_sge = max_sge } },
    };
}

Queue *srq_new(Owner owner, uint32_t depth, uint32_t max_sge)
{
    Queue *srq = sim_alloc(owner.driver->node->sim, sizeof(*srq));

    srq->handle =
        driver_run(owner.driver, srq_request(owner, srq, depth, max_sge))
            .handle;
    return srq;
}

PvrdmaRequest qp_request(Owner owner, Qp *qp, QpShape shape)
{
    SimNode *node = owner.driver->node;
    uint32_t send_stride = MAX(stride_for(80, shape.max_sge),
                               stride_for(80 + owner.options.max_inline, 0));
    uint32_t recv_stride = stride_for(16, shape.max_sge);
    uint32_t recv_depth = shape.srq ? 0 : shape.depth;
    uint32_t send_pages = pages_for((uint64_t)shape.depth * send_stride);
    Pages pages = pages_new(
        node, 1 + send_pages + pages_for((uint64_t)recv_depth * recv_stride));

    *qp = (Qp){
        .owner = owner,
        .sq = ring_in(node, pages, 1, shape.depth, send_stride),
        .rq = ring_in(node, pages, 1 + send_pages, recv_depth, recv_stride),
        .send_cq = shape.send_cq,
        .recv_cq = shape.recv_cq,
        .srq = shape.srq,
    };
    qp->sq.state--;
    memcpy(sim_ram(node, pages.addr[0] + PVRDMA_QP_OPTIONS_OFFSET),
           &owner.options, sizeof(owner.options));
    return (PvrdmaRequest){
        .cmd = PVRDMA_COMMAND_CREATE_QP,
        .create_qp = {
            .pdir_dma = pages.directory,
            .pd_handle = owner.pd,
            .send_cq_handle = shape.send_cq->handle,
            .recv_cq_handle = shape.recv_cq->handle,
            .srq_handle = shape.srq ? shape.srq->handle : 0,
            .cap = { shape.depth, recv_depth, shape.max_sge,
                     shape.srq ? 0 : shape.max_sge, 0 },
            .total_chunks = pages.count,
            .send_chunks = send_pages,
            .sq_sig_all = shape.signal_all,
            .qp_type = shape.type,
            .is_srq = shape.srq != NULL,
        },
    };
}

Qp *qp_new(Owner owner, QpShape shape)
{
    Qp *qp = sim_alloc(owner.driver->node->sim, sizeof(*qp));
    PvrdmaResponse response =
        driver_run(owner.driver, qp_request(owner, qp, shape));

    qp->number = response.create_qp.qpn;
    qp->handle = owner.driver->version < PVRDMA_ABI_QP_HANDLES ?
                     qp->number :
                     response.create_qp.qp_handle;
    g_assert_cmpuint(qp->handle, >, 0);
    g_assert_cmpuint(qp->handle, <, owner.driver->shared->caps.max_qp);
    return qp;
}

bool qp_modify(Qp *qp, uint32_t mask, PvrdmaQpAttr attr)
{
    return driver_try(
        qp->owner.driver,
        (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_MODIFY_QP,
                         .modify_qp = { qp->handle, mask, attr } },
        NULL);
}

bool qp_move(Qp *qp, uint32_t state)
{
    PvrdmaQpAttr attr;
    bool moved;

    /* The kernel leaves garbage in what the mask does not name. */
    memset(&attr, 0xa5, sizeof(attr));
    attr.qp_state = state;
    moved = qp_modify(qp, PVRDMA_MASK_STATE, attr);
    if (moved && state == PVRDMA_STATE_RESET) {
        *qp->sq.state = *qp->rq.state = (PvrdmaRingState){ 0 };
        *ring_word(&qp->sq, PVRDMA_QP_FLUSHING_OFFSET) = false;
    }
    return moved;
}

PvrdmaQpAttr qp_query(Qp *qp)
{
    PvrdmaRequest request = { .cmd = PVRDMA_COMMAND_QUERY_QP,
                              .handle = qp->handle };

    return driver_run(qp->owner.driver, request).qp_attr;
}
