/*
 * A hostile guest: its processes have their rings and doorbells, and its kernel
 * has commands and registers too. Memory changes while the device reads it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fuzz.h"

static void spoil_ring(Scene *scene, int side)
{
    End *end = scene->ends[side];
    Ring *rings[] = { &end->qp->sq, qp_recv_ring(end->qp), &end->send_cq->ring,
                      &end->recv_cq->ring };
    Ring *ring = rings[fuzz_pick(scene->in, G_N_ELEMENTS(rings))];

    if (fuzz_pick(scene->in, 4)) {
        fuzz_damage(scene->in, ring_slot(ring, ring->state->prod_tail - 1),
                    ring->stride);
    } else {
        fuzz_damage(scene->in, ring->state, sizeof(*ring->state));
    }
}

static void upset_memory(FuzzInput *in, SimNode *node)
{
    uint64_t access = node->dma_accesses + 1 + fuzz_pick(in, 16);

    node->raced_bits = fuzz_pick(in, 256);
    node->raced_offset = fuzz_pick(in, 256);
    *(node->raced_bits ? &node->raced_access : &node->failing_access) = access;
}

static void act_as_process(Scene *scene, int side)
{
    FuzzInput *in = scene->in;
    End *end = scene->ends[side];
    uint32_t offset, value;

    switch (fuzz_pick(in, 4)) {
    case 0:
        scene_queue_send(scene, side);
        fuzz_damage(in,
                    ring_slot(&end->qp->sq, end->qp->sq.state->prod_tail - 1),
                    end->qp->sq.stride);
        qp_ring_send(end->qp);
        break;
    case 1:
        spoil_ring(scene, side);
        break;
    case 2:
        upset_memory(in, end->node);
        break;
    default:
        offset = 4 * fuzz_pick(in, 4);
        value = fuzz_pick(in, 256);
        doorbell(end->owner, offset, (value & 0xf0) << 24 | (value & 0xf));
        break;
    }
}

static PvrdmaRequest modification(FuzzInput *in, const End *end)
{
    static const uint32_t masks[] = { PVRDMA_MASK_STATE, RC_INIT_MASK,
                                      RC_RTR_MASK, RC_RTS_MASK };
    PvrdmaRequest request = {
        .cmd = PVRDMA_COMMAND_MODIFY_QP,
        .modify_qp = { end->qp->handle, masks[fuzz_pick(in, 4)], end->attr }
    };

    request.modify_qp.attrs.qp_state = fuzz_pick(in, 8);
    return request;
}

static PvrdmaRequest choose_request(FuzzInput *in, End *end)
{
    QpShape shape = { PVRDMA_TYPE_RC, 4,           2, false, end->send_cq,
                      end->recv_cq,   end->qp->srq };
    uint32_t command = fuzz_pick(in, 24);
    Queue queue;
    Qp qp;
    Mr mr;

    switch (command) {
    case PVRDMA_COMMAND_CREATE_QP:
        return qp_request(end->owner, &qp, shape);
    case PVRDMA_COMMAND_CREATE_CQ:
        return cq_request(end->owner, &queue, 4);
    case PVRDMA_COMMAND_CREATE_SRQ:
        return srq_request(end->owner, &queue, 4, 2);
    case PVRDMA_COMMAND_CREATE_MR:
        return mr_request(end->owner, &mr, 5000, 7, ALL_RIGHTS);
    case PVRDMA_COMMAND_MODIFY_QP:
        return modification(in, end);
    case PVRDMA_COMMAND_CREATE_UC:
        return (PvrdmaRequest){ .cmd = command,
                                .doorbell_frame =
                                    DRIVER_DOORBELL_FRAME + fuzz_pick(in, 4) };
    default:
        return (PvrdmaRequest){ .cmd = command, .handle = fuzz_pick(in, 8) };
    }
}

static void use_bars(FuzzInput *in, const Driver *driver)
{
    Pvrdma *pv = driver->node->pv;
    uint32_t values[] = { 0, 1, 2, (uint32_t)driver->shared_addr,
                          driver->shared_addr >> 32 };
    uint32_t value = values[fuzz_pick(in, G_N_ELEMENTS(values))];
    uint32_t offset = fuzz_pick(in, 64), how = fuzz_pick(in, 32);
    unsigned size = how < 16 ? 4 : 1U << how / 4 % 4;

    fuzz_damage(in, &value, sizeof(value));
    if (how % 4 == 3) {
        pvrdma_doorbell_read(pv, offset);
        pvrdma_doorbell_write(pv, offset, value, size);
    } else if (how % 4 == 2) {
        pvrdma_register_read(pv, offset, size);
    } else if (pvrdma_register_write(pv, offset, value, size)) {
        sim_wait_for_jobs(driver->node);
    }
}

static void act_as_kernel(Scene *scene, int side)
{
    FuzzInput *in = scene->in;
    End *end = scene->ends[side];
    uint32_t choice = fuzz_pick(in, 8);
    PvrdmaRequest request;

    if (choice < 5) {
        request = choose_request(in, end);
        for (uint32_t i = 0; i < choice; i++) {
            fuzz_damage(in, &request.modify_qp, sizeof(request.modify_qp));
        }
        scene_command(scene, side, request);
    } else if (choice < 7) {
        use_bars(in, end->driver);
    } else {
        fuzz_damage(in, end->driver->shared,
                    offsetof(PvrdmaSharedRegion, caps));
        fuzz_damage(in, end->driver->events.state, sizeof(PvrdmaRingState));
    }
}

void fuzz_guest_step(Scene *scene)
{
    uint32_t choice = fuzz_pick(scene->in, 8);

    if (scene->pair->setup.kernel || choice >= 6) {
        scene->secrets_are_safe = false;
    }
    if (choice < 4) {
        scene_behave(scene);
    } else if (choice < 6) {
        act_as_process(scene, (int)choice % 2);
    } else {
        act_as_kernel(scene, (int)choice % 2);
    }
}

void fuzz_guest(FuzzInput *in)
{
    Scene scene;

    scene_begin(&scene, in, fuzz_pick(in, 2) ? ON_RINGS : ON_NETDEV);
    while (in->left) {
        fuzz_guest_step(&scene);
    }
    scene_end(&scene);
}
