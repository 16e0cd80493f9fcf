/*
 * The busy pair of devices that the fuzzers attack.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fuzz.h"

#define MAX_STEPS 200
#define SECRET_BYTES 64
#define RECEIVE_BYTES 10000
#define FIRST_PSN 0xfffffc

static const uint8_t secret[SECRET_BYTES] = "nobody may change this";

static Setup choose_setup(FuzzInput *in)
{
    uint32_t bits = fuzz_pick(in, 256);
    Setup setup = { .type = bits % 4 == 3 ? PVRDMA_TYPE_UD : PVRDMA_TYPE_RC,
                    .mtu = bits % 4 == 2 ? 4096 : 256,
                    .psn = FIRST_PSN,
                    .depth = 8,
                    .cq_depth = 4,
                    .max_sge = 2,
                    .mr_bytes = SOFT_OR_VERBS(END_BYTES, RECEIVE_BYTES),
                    .kernel = bits & 4,
                    .srq = bits & 8 && running(WITH_SRQS),
                    .gid = bits & 16 ? GID_IPV6 : GID_IPV4,
                    .loopback = bits / 32 == 7 };

    /* An adapter refuses the old driver, and has its own way for QP1. */
    if (bits / 32 == 6 && running(ON_SOFT)) {
        setup.driver_version = 19;
    } else if (bits / 32 == 6) {
        setup.type = PVRDMA_TYPE_GSI;
        setup.kernel = true;
        setup.srq = false;
    } else if (bits / 32 == 5 || bits / 32 == 4) {
        setup.extended = true;
        setup.unreliable =
            setup.kernel && setup.type == PVRDMA_TYPE_RC && running(ON_SOFT);
        setup.kernel = false;
    }
    return setup;
}

void scene_begin_with(Scene *scene, FuzzInput *in, Driver **drivers)
{
    Setup setup = choose_setup(in);
    Pair *p;

    setup.drivers = drivers;
    p = pair_new(setup);
    *scene = (Scene){
        .in = in, .pair = p, .ends = { &p->a, &p->b }, .secrets_are_safe = true
    };
    for (int side = 0; side < 2; side++) {
        End *end = scene->ends[side];

        scene->command_slots[side] = end->driver->shared->cmd_slot_dma;
        scene->secrets[side] =
            mr_new(owner_process(end->driver), SECRET_BYTES, 0, ALL_RIGHTS);
        mr_write(scene->secrets[side], 0, secret, SECRET_BYTES);
        if (p->setup.kernel) {
            scene->fast[side] =
                running(WITH_FAST_REG) ? fast_mr(end) : (Mr){ 0 };
            scene->dma_keys[side] = dma_key(end);
        } else if (p->setup.extended) {
            fuzz_calls_begin(scene, side);
        }
    }
}

void scene_begin(Scene *scene, FuzzInput *in, int where)
{
    fixture_choose(where, NULL);
    scene_begin_with(scene, in, NULL);
}

void scene_reset_devices(Sim *sim)
{
    for (SimNode *node = sim->nodes; node < sim->nodes + 2; node++) {
        node->failing_access = node->raced_access = 0;
        sim_leave(node);
        sim_resume(node);
        if (pvrdma_reset(node->pv)) {
            sim_wait_for_jobs(node);
        }
        g_assert_cmpuint(sim_device(node)->reserved, ==, 0);
        g_assert_cmpuint(sim_device(node)->shared_backlog_used, ==, 0);
    }
    sim->cut = false;
}

void scene_check_devices(Sim *sim, Driver **drivers)
{
    Setup setup = { .type = PVRDMA_TYPE_RC,
                    .mtu = 1024,
                    .depth = 1,
                    .cq_depth = 1,
                    .max_sge = 1,
                    .mr_bytes = 8 };
    End ends[2] = { 0 };

    for (int i = 0; i < 2; i++) {
        drivers[i] = driver_probe(&sim->nodes[i], PVRDMA_ABI_VERSION);
        end_init(&ends[i], drivers[i], &setup);
    }
    for (int i = 0; i < 2; i++) {
        end_aim(&ends[i], &ends[!i], &setup);
        end_connect(&ends[i], PVRDMA_TYPE_RC, PVRDMA_STATE_RTS);
    }
    post(&ends[0], wqe_to(&ends[1], PVRDMA_WQE_RDMA_READ), 8);
    expect_cqe(ends[0].send_cq, PVRDMA_STATUS_SUCCESS);
}

static void scene_run(Scene *scene)
{
    static const int64_t spans[] = { 10000, 0, 1000, 5 * SIM_MS, 300 * SIM_MS };
    Sim *sim = scene->pair->sim;
    int64_t span = spans[fuzz_pick(scene->in, G_N_ELEMENTS(spans))];
    int64_t deadline = sim->now + span;

    if (running(ON_VERBS)) {
        verbs_devices_run(sim, span);
        return;
    }
    for (int i = 0; i < MAX_STEPS && sim_step(sim, deadline); i++) {
    }
}

void scene_check_bystanders(Scene *scene)
{
    scene_run(scene);
    for (int side = 0; side < 2 && scene->secrets_are_safe; side++) {
        expect_bytes(scene->secrets[side], 0, secret, SECRET_BYTES);
    }
}

void scene_end(Scene *scene)
{
    Sim *sim = scene->pair->sim;
    Driver *drivers[2];

    scene_check_bystanders(scene);
    scene_reset_devices(sim);
    sim_settle(sim);
    scene_check_devices(sim, drivers);
    sim_free(sim);
}

void scene_command(Scene *scene, int side, PvrdmaRequest request)
{
    SimNode *node = scene->ends[side]->node;

    memcpy(sim_ram(node, scene->command_slots[side]), &request,
           sizeof(request));
    reg_write(node, PVRDMA_REGISTER_REQUEST, 0);
}

static uint32_t choose_length(FuzzInput *in)
{
    static const uint32_t lengths[] = { 8, 0, 1, 256, 257, 1000, 4096, 9000 };

    return lengths[fuzz_pick(in, G_N_ELEMENTS(lengths))];
}

static PvrdmaSendWqe choose_wqe(Scene *scene, int side)
{
    const End *peer = scene->ends[!side];
    uint32_t opcode = fuzz_pick(scene->in, PVRDMA_WQE_FAST_REG_MR + 1);
    PvrdmaSendWqe wqe = wqe_to(peer, opcode);

    if (scene->pair->setup.type != PVRDMA_TYPE_RC) {
        wqe = datagram_to(peer, (int)opcode % 2);
    } else if (opcode == PVRDMA_WQE_FAST_REG_MR) {
        wqe = registration(&scene->fast[side]);
    }
    wqe.ex = scene->fast[opcode == PVRDMA_WQE_LOCAL_INV ? side : !side].key;
    wqe.send_flags = fuzz_pick(scene->in, 8) ^ SIGNALLED;
    return wqe;
}

void scene_queue_send(Scene *scene, int side)
{
    End *end = scene->ends[side];
    PvrdmaSge sge = mr_sge(end->mr, 0, choose_length(scene->in));
    uint32_t memory = fuzz_pick(scene->in, 8);

    if (memory == 1) {
        sge.addr = end->mr->pages.addr[0];
        sge.lkey = scene->dma_keys[side];
    } else if (memory == 2) {
        sge = mr_sge(&scene->fast[side], 0, sge.length);
    }
    if (ring_count(&end->qp->sq) < end->qp->sq.depth) {
        qp_queue_send(end->qp, choose_wqe(scene, side), &sge);
    }
}

static void offer_buffer(Scene *scene, End *end)
{
    Ring *ring = qp_recv_ring(end->qp);

    if (ring_count(ring) < ring->depth) {
        post_recv(end, 1, fuzz_pick(scene->in, 4) ? RECEIVE_BYTES : 300);
    }
}

static void use_cq(Scene *scene, End *end)
{
    Queue *cq = fuzz_pick(scene->in, 2) ? end->send_cq : end->recv_cq;

    cq->ring.state->cons_head = cq->ring.state->prod_tail;
    doorbell(cq->owner, PVRDMA_DOORBELL_CQ,
             1U << (29 + fuzz_pick(scene->in, 3)) | cq->handle);
}

static void move_qp(Scene *scene, int side)
{
    const End *end = scene->ends[side];
    PvrdmaRequest request = { .cmd = PVRDMA_COMMAND_MODIFY_QP,
                              .modify_qp = { end->qp->handle, PVRDMA_MASK_STATE,
                                             end->attr } };

    request.modify_qp.attrs.qp_state = fuzz_pick(scene->in, 7);
    scene_command(scene, side, request);
}

/* The state must load, whatever has been done to the device. */
static void pause_or_migrate(Scene *scene, SimNode *node)
{
    if (fuzz_pick(scene->in, 2)) {
        SOFT_OR_VERBS(sim_migrate(node),
                      sim_set_bus_master(node, pvrdma_is_suspended(node->pv)));
        return;
    }
    pvrdma_set_vm_stopped(node->pv, true);
    scene_run(scene);
    scene_run(scene);
    sim_resume(node);
}

void scene_behave(Scene *scene)
{
    uint32_t choice = fuzz_pick(scene->in, 32);
    int side = (int)choice % 2;
    End *end = scene->ends[side];

    choice /= 2;
    if (scene->pair->setup.extended && fuzz_pick(scene->in, 2)) {
        fuzz_calls_step(scene);
    } else if (choice < 5) {
        scene_queue_send(scene, side);
        qp_ring_send(end->qp);
    } else if (choice < 8) {
        offer_buffer(scene, end);
    } else if (choice < 12) {
        scene_run(scene);
    } else if (choice == 12) {
        use_cq(scene, end);
    } else if (choice == 13) {
        move_qp(scene, side);
    } else if (choice == 14) {
        scene->pair->sim->cut = side;
    } else {
        pause_or_migrate(scene, end->node);
    }
}

RocePacket scene_packet(Scene *scene, int side)
{
    FuzzInput *in = scene->in;
    const Mr *regions[] = { scene->ends[side]->mr, &scene->fast[side],
                            scene->secrets[side] };
    const Mr *mr = regions[fuzz_pick(in, G_N_ELEMENTS(regions))];
    RocePacket pkt = { .kind = ROCE_SEND,
                       .position = ROCE_ONLY,
                       .packets = 1,
                       .qkey = DRIVER_QKEY,
                       .rkey = mr->key,
                       .addr = mr->iova,
                       .imm_or_rkey = mr->key,
                       .dest_qpn = scene->ends[side]->qp->number };

    roce_set_opcode(&pkt, fuzz_pick(in, 256));
    /* Only damage makes an opcode that cannot be encoded. */
    if (pkt.kind == ROCE_UNSUPPORTED) {
        pkt.kind = ROCE_SEND;
        pkt.position = ROCE_ONLY;
        pkt.imm_inv = RDMA_NO_IMM_INV;
    }
    pkt.psn = (FIRST_PSN - 2 + fuzz_pick(in, 128)) & RDMA_PSN_MASK;
    pkt.syndrome = fuzz_pick(in, 256);
    pkt.ack_request = fuzz_pick(in, 2);
    pkt.dma_length = choose_length(in);
    pkt.length = choose_length(in);
    pkt.length = pkt.length > RDMA_MAX_MTU ? 232 : pkt.length;
    return pkt;
}
