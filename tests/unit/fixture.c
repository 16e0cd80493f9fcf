/*
 * The tests' shared set-up and assertions.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

Test fixture_tests[1024];

static int here = ON_NETDEV;
static int unmet;

void fixture_add_test(const char *path, GTestFunc test, int where)
{
    static size_t count;

    g_assert(count + 1 < G_N_ELEMENTS(fixture_tests));
    fixture_tests[count++] = (Test){ path, test, where };
}

void fixture_choose_adapter(int where, int unmet_needs, SimAdapter adapter)
{
    here = where;
    unmet = unmet_needs;
    sim_adapter = adapter;
    sim_properties =
        (SimProperties){ .copies_once = { where == ON_SHM, where == ON_SHM } };
}

void fixture_choose(int where, const char *adapter)
{
    /* /adapters/capabilities holds these to what the guest is offered. */
    int unmet_needs = where == ON_IRDMA   ? NEEDS_SRQS | NEEDS_ATOMICS :
                      where == ON_BNXT_RE ? NEEDS_FAST_REG :
                                            0;

    /* Soft-RoCE's windows, which the tests of fast registration need. */
    fixture_choose_adapter(
        where, unmet_needs,
        (SimAdapter){ .name = adapter, .trusts_guest = where == ON_RXE });
}

bool running(int where)
{
    return here & where && !(unmet & where);
}

void end_new_qp(End *end, const Setup *setup, Queue *srq)
{
    end->qp = qp_new(end->owner, (QpShape){ setup->type, setup->depth,
                                            setup->max_sge, setup->signal_all,
                                            end->send_cq, end->recv_cq, srq });
}

void end_init(End *end, Driver *driver, const Setup *setup)
{
    end->node = driver->node;
    end->driver = driver;
    end->owner =
        setup->extended ?
            owner_extended(driver,
                           (PvrdmaQpOptions){ setup->unreliable, END_INLINE }) :
        setup->kernel ? owner_kernel(driver) :
                        owner_process(driver);
    end->send_cq = cq_new(end->owner, setup->cq_depth);
    end->recv_cq = cq_new(end->owner, setup->cq_depth);
    end->mr = mr_new(end->owner, setup->mr_bytes ?: END_BYTES, 1000,
                     ALL_RIGHTS | PVRDMA_RIGHT_WINDOW_BIND);
    end_new_qp(end, setup,
               setup->srq ? srq_new(end->owner, setup->depth, setup->max_sge) :
                            NULL);
}

void end_aim(End *end, const End *peer, const Setup *setup)
{
    const PvrdmaCaps *caps = &end->driver->shared->caps;
    uint8_t reads =
        MIN(16, MIN(caps->max_qp_init_rd_atom, caps->max_qp_rd_atom));
    RdmaGid gid = driver_gid(peer->node, setup->gid);

    end->attr = (PvrdmaQpAttr){
        .path_mtu = g_bit_storage(setup->mtu / 256),
        .qkey = DRIVER_QKEY,
        .rq_psn = setup->psn,
        .sq_psn = setup->psn,
        .dest_qp_num = peer->qp->number,
        .qp_access_flags = ALL_RIGHTS,
        .max_rd_atomic = reads,
        .max_dest_rd_atomic = reads,
        .min_rnr_timer = 14,
        .port_num = 1,
        .timeout = 14,
        .retry_cnt = 7,
        .rnr_retry = 7,
        .ah_attr.grh = { .sgid_index = setup->gid, .hop_limit = 64 },
    };
    memcpy(end->attr.ah_attr.grh.dgid, &gid, sizeof(gid));
    memcpy(end->attr.ah_attr.dmac, peer->node->link.mac, RDMA_MAC_BYTES);
}

uint32_t active_mtu(Driver *driver)
{
    PvrdmaRequest query = { .cmd = PVRDMA_COMMAND_QUERY_PORT,
                            .query = { 1, 0 } };

    return 128U << driver_run(driver, query).port.active_mtu;
}

void end_connect(End *end, uint8_t type, uint32_t state)
{
    static const uint32_t rc[] = { 0, RC_INIT_MASK, RC_RTR_MASK, RC_RTS_MASK };
    static const uint32_t ud[] = { 0,
                                   PVRDMA_MASK_PKEY_INDEX | PVRDMA_MASK_PORT |
                                       PVRDMA_MASK_QKEY,
                                   0, PVRDMA_MASK_SQ_PSN };

    for (uint32_t step = PVRDMA_STATE_INIT; step <= state; step++) {
        uint32_t mask = (type == PVRDMA_TYPE_RC ? rc : ud)[step];

        end->attr.qp_state = step;
        mask &= type == PVRDMA_TYPE_GSI ? ~PVRDMA_MASK_PORT : ~0;
        g_assert_true(qp_modify(end->qp, mask | PVRDMA_MASK_STATE, end->attr));
    }
}

void pair_connect(Pair *pair)
{
    end_connect(&pair->a, pair->setup.type, PVRDMA_STATE_RTS);
    end_connect(&pair->b, pair->setup.type, PVRDMA_STATE_RTS);
}

static Pair *introduce(Pair *pair)
{
    end_aim(&pair->a, &pair->b, &pair->setup);
    end_aim(&pair->b, &pair->a, &pair->setup);
    if (!pair->setup.unconnected) {
        pair_connect(pair);
    }
    return pair;
}

static Driver *driver_of(Pair *pair, int node)
{
    const Setup *setup = &pair->setup;

    return setup->drivers ?
               setup->drivers[node] :
               driver_probe(&pair->sim->nodes[node],
                            setup->driver_version ?: PVRDMA_ABI_VERSION);
}

Pair *pair_new(Setup setup)
{
    Sim *sim =
        setup.drivers ?
            setup.drivers[0]->node->sim :
            sim_new(sim_properties.server ? &sim_served_world :
                    setup.fabric || sim_properties.engine || running(ON_VERBS) ?
                                            &sim_real_world :
                                            &sim_simulated_world,
                    setup.seed, setup.config, setup.fabric);
    Pair *pair = sim_alloc(sim, sizeof(*pair));

    setup.type = setup.type ?: PVRDMA_TYPE_RC;
    setup.mtu = setup.mtu ?: 1024;
    setup.depth = setup.depth ?: END_DEPTH;
    setup.max_sge = setup.max_sge ?: sim_device(&sim->nodes[0])->limits.max_sge;
    setup.cq_depth = setup.cq_depth ?: END_DEPTH;
    pair->sim = sim;
    pair->setup = setup;
    for (int i = 0; i < 2 && running(ON_RINGS) && !setup.loopback; i++) {
        sim_join(&sim->nodes[i]);
    }
    if (running(ON_SHM) && !setup.loopback && !setup.fabric) {
        sim_join_shm(sim);
    }
    for (int i = 0; i < 2 && setup.type == PVRDMA_TYPE_GSI; i++) {
        sim_connect_mux(&sim->nodes[i]);
    }
    end_init(&pair->a, driver_of(pair, 0), &setup);
    end_init(&pair->b, setup.loopback ? pair->a.driver : driver_of(pair, 1),
             &setup);
    return introduce(pair);
}

Pair *pair_branch(Pair *pair)
{
    Pair *branch = sim_alloc(pair->sim, sizeof(*branch));

    *branch = *pair;
    end_new_qp(&branch->a, &pair->setup, pair->a.qp->srq);
    end_new_qp(&branch->b, &pair->setup, pair->b.qp->srq);
    return introduce(branch);
}

void pair_free(Pair *pair)
{
    sim_free(pair->sim);
}

PvrdmaSendWqe wqe_to(const End *peer, uint32_t opcode)
{
    PvrdmaSendWqe wqe = { .num_sge = 1,
                          .opcode = opcode,
                          .send_flags = SIGNALLED };

    if (opcode == PVRDMA_WQE_ATOMIC_CMP_AND_SWP ||
        opcode == PVRDMA_WQE_ATOMIC_FETCH_AND_ADD) {
        wqe.wr.atomic.remote_addr = peer->mr->iova;
        wqe.wr.atomic.rkey = peer->mr->rkey;
    } else {
        wqe.wr.rdma.remote_addr = peer->mr->iova;
        wqe.wr.rdma.rkey = peer->mr->rkey;
    }
    return wqe;
}

PvrdmaSendWqe datagram_to(const End *peer, int gid)
{
    RdmaGid dgid = driver_gid(peer->node, gid);
    PvrdmaSendWqe wqe = {
        .num_sge = 1,
        .opcode = PVRDMA_WQE_SEND,
        .send_flags = SIGNALLED,
        .wr.ud = { peer->qp->number,
                   DRIVER_QKEY,
                   { .gid_index = gid, .hop_limit = 64 } },
    };

    memcpy(wqe.wr.ud.av.dgid, &dgid, sizeof(dgid));
    memcpy(wqe.wr.ud.av.dmac, peer->node->link.mac, RDMA_MAC_BYTES);
    return wqe;
}

void post(End *end, PvrdmaSendWqe wqe, uint32_t length)
{
    PvrdmaSge sge = mr_sge(end->mr, 0, length);

    qp_post_send(end->qp, wqe, &sge);
}

void post_recv(End *end, uint64_t id, uint32_t length)
{
    PvrdmaSge sge = mr_sge(end->mr, 0, length);

    qp_post_recv(end->qp, id, 1, &sge);
}

void bind_ipv4(End *end, uint32_t index, uint8_t host)
{
    PvrdmaRequest bind = {
        .cmd = PVRDMA_COMMAND_CREATE_BIND,
        .create_bind = { .index = index,
                         .gid_type = 2,
                         .new_gid = { [10] = 0xff, 0xff, 192, 0, 2, host } },
    };

    driver_run(end->driver, bind);
}

PvrdmaRequest creation(const End *end, Creation kind)
{
    QpShape shape = { PVRDMA_TYPE_RC, 64,           1,   false,
                      end->send_cq,   end->recv_cq, NULL };
    Queue queue;
    Qp qp;
    Mr mr;

    switch (kind) {
    case CREATE_PD:
        return (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_CREATE_PD };
    case CREATE_MR:
        return mr_request(end->owner, &mr, 3 * 4096ULL, 0, 0);
    case CREATE_CQ:
        return cq_request(end->owner, &queue, 128);
    case CREATE_SRQ:
        return srq_request(end->owner, &queue, 128, 1);
    default:
        return qp_request(end->owner, &qp, shape);
    }
}

PvrdmaRequest with_new_directory(SimNode *node, PvrdmaRequest request)
{
    /* CQs, SRQs and QPs all have it first. */
    uint64_t *directory = request.cmd == PVRDMA_COMMAND_CREATE_MR ?
                              &request.create_mr.pdir_dma :
                              &request.create_qp.pdir_dma;

    if (request.cmd != PVRDMA_COMMAND_CREATE_PD &&
        request.cmd != PVRDMA_COMMAND_CREATE_UC) {
        uint64_t copy = sim_new_page(node);

        memcpy(sim_ram(node, copy), sim_ram(node, *directory), RDMA_PAGE_BYTES);
        *directory = copy;
    }
    return request;
}

static uint32_t new_key(End *end, uint32_t kind, uint32_t pages)
{
    PvrdmaRequest request = {
        .cmd = PVRDMA_COMMAND_CREATE_MR,
        .create_mr = { .pd_handle = end->owner.pd,
                       .flags = kind,
                       .nchunks = pages,
                       .access_flags = kind == PVRDMA_REGION_DMA },
    };

    return driver_run(end->driver, request).create_mr.lkey;
}

uint32_t dma_key(End *end)
{
    return new_key(end, PVRDMA_REGION_DMA, 0);
}

Mr fast_mr(End *end)
{
    return (Mr){ .node = end->node,
                 .pages = pages_new(end->node, 3),
                 .iova = FAST_IOVA,
                 .length = FAST_BYTES,
                 .key = new_key(end, PVRDMA_REGION_FAST_REG, 3) ^ 0x5a };
}

PvrdmaSendWqe registration(const Mr *mr)
{
    return (PvrdmaSendWqe){
        .opcode = PVRDMA_WQE_FAST_REG_MR,
        .wr.fast_reg = { mr->iova, mr->pages.directory, 12, mr->pages.count,
                         mr->length, ALL_RIGHTS, mr->key },
    };
}

void fill_random(Sim *sim, void *data, size_t len)
{
    uint64_t state = g_rand_int(sim->rand) | 1;

    for (size_t at = 0; at < len; at += sizeof(state)) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        memcpy((uint8_t *)data + at, &state, MIN(sizeof(state), len - at));
    }
}

uint8_t *end_randomise(End *end)
{
    uint8_t *data = sim_alloc(end->node->sim, END_BYTES);

    fill_random(end->node->sim, data, END_BYTES);
    mr_write(end->mr, 0, data, END_BYTES);
    return data;
}

void expect_bytes(Mr *mr, uint64_t offset, const void *data, size_t len)
{
    g_autofree uint8_t *found = g_malloc(len + 1);

    mr_read(mr, offset, found, len);
    g_assert_cmpint(memcmp(found, data, len), ==, 0);
}

PvrdmaCqe expect_cqe(Queue *cq, uint32_t status)
{
    Sim *sim = cq->ring.node->sim;
    int64_t deadline = sim->now + PATIENCE_NS;
    PvrdmaCqe cqe;

    while (!cq_poll(cq, &cqe)) {
        g_assert_true(sim_step(sim, deadline));
    }
    g_assert_cmpuint(cqe.status, ==, status);
    return cqe;
}

void expect_no_cqe(Queue *cq)
{
    PvrdmaCqe cqe;

    sim_settle(cq->ring.node->sim);
    g_assert_false(cq_poll(cq, &cqe));
}

void expect_event(Driver *driver, uint32_t type, uint32_t handle)
{
    PvrdmaAsyncEvent event;

    sim_settle(driver->node->sim);
    expect_soon(driver->node->sim, driver->events.state->prod_tail !=
                                       driver->events.state->cons_head);
    g_assert_true(driver_next_event(driver, &event));
    g_assert_cmpuint(event.type, ==, type);
    g_assert_cmpuint(event.info, ==, handle);
}

void expect_no_event(Driver *driver)
{
    PvrdmaAsyncEvent event;

    sim_settle(driver->node->sim);
    g_assert_false(driver_next_event(driver, &event));
}

void expect_state(const End *end, uint32_t state)
{
    expect_soon(end->node->sim, qp_query(end->qp).qp_state == state);
}

void expect_warning(const End *end, const char *text)
{
    GPtrArray *warnings = end->node->warnings;

    for (unsigned i = 0; i < warnings->len; i++) {
        if (strstr(warnings->pdata[i], text)) {
            return;
        }
        g_test_message("%s", (char *)warnings->pdata[i]);
    }
    g_error("no warning says \"%s\"", text);
}

unsigned count_descriptors(void)
{
    g_autoptr(GDir) folder = g_dir_open("/proc/self/fd", 0, NULL);
    unsigned count = 0;

    while (g_dir_read_name(folder)) {
        count++;
    }
    return count;
}

void expect_usable(Pair *p)
{
    const uint8_t *data = end_randomise(&p->b);
    Pair *fresh;

    p->a.send_cq = cq_new(p->a.owner, 1);
    fresh = pair_branch(p);
    post(&fresh->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_READ), 1000);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->a.mr, 0, data, 1000);
}

size_t forge(const End *from, const End *to, RocePacket pkt, uint8_t *frame)
{
    int gid = from->attr.ah_attr.grh.sgid_index;
    RdmaRoute route = { .sgid = driver_gid(from->node, gid),
                        .dgid = driver_gid(to->node, gid),
                        .hop_limit = 64,
                        .traffic_class = from->attr.ah_attr.grh.traffic_class };
    uint8_t buffer[FRAME_BYTES], *start;
    RoceInterface interface = sim_interface(from->node);
    size_t len;

    memcpy(route.dmac, to->node->link.mac, RDMA_MAC_BYTES);
    memset(buffer + ROCE_HEADROOM, 0xee, pkt.length);
    pkt.dest_qpn = pkt.dest_qpn ?: to->qp->number;
    start = roce_encode(&pkt, &route, &interface, buffer + ROCE_HEADROOM, &len);
    sim_set_icrc(start, len);
    memcpy(frame, start, len);
    return len;
}

void inject(const End *from, const End *to, RocePacket pkt)
{
    uint8_t frame[FRAME_BYTES];

    g_assert_true(sim_inject(to->node, frame, forge(from, to, pkt, frame)));
}

RocePacket expect_packet(Sim *sim, RoceKind kind, uint32_t psn)
{
    RocePacket pkt;
    uint8_t *frame;
    size_t len;

    sim_settle(sim);
    g_assert_nonnull(sim->recorded.head);
    frame = g_bytes_unref_to_data(g_queue_pop_head(&sim->recorded), &len);
    g_ptr_array_add(sim->allocations, frame);
    g_assert_true(roce_recognise(frame, len, &pkt));
    g_assert_cmpint(roce_decode(frame, len, &pkt), ==, ROCE_VALID);
    g_assert_cmpint(pkt.kind, ==, kind);
    g_assert_cmpuint(pkt.psn, ==, psn);
    return pkt;
}

void expect_silence(Sim *sim)
{
    sim_settle(sim);
    g_assert_cmpuint(sim->recorded.length, ==, 0);
}

static void add_failure(const RdmaFailure *failure, void *text)
{
    g_string_append_printf(text, "%s: %s\n", failure->what, failure->cause);
}

void expect_cause(const End *end, const char *format, ...)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *words = NULL;
    va_list args;

    va_start(args, format);
    words = g_strdup_vprintf(format, args);
    va_end(args);
    pvrdma_foreach_failure(end->node->pv, add_failure, text);
    if (!strstr(text->str, words)) {
        g_assert_cmpstr(text->str, ==, words);
    }
}

uint32_t add_rule(const End *end, const char *format, ...)
{
    g_autofree char *text = NULL;
    g_auto(GStrv) words = NULL;
    char *error;
    uint32_t rule;
    va_list args;

    va_start(args, format);
    text = g_strdup_vprintf(format, args);
    va_end(args);
    words = g_strsplit(text, " ", -1);
    rule = pvrdma_inject(end->node->pv, (const char *const *)words, &error);
    g_assert_cmpstr(error, ==, NULL);
    return rule;
}

static void take_wait(const RdmaQpSummary *qp, void *text)
{
    g_string_append(text, qp->waits_for);
}

char *waits_of(const End *end)
{
    GString *text = g_string_new(NULL);

    pvrdma_foreach_qp(end->node->pv, take_wait, text);
    return g_string_free(text, false);
}
