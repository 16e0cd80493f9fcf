/*
 * A process with the extended provider: its calls, and the requests that only
 * it has.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fuzz.h"

#define KEYS 4

void fuzz_calls_begin(Scene *scene, int side)
{
    Owner owner = scene->ends[side]->owner;

    for (int i = 0; i < 2; i++) {
        scene->pieces[side][i] =
            mr_new(owner, 8192, 0, ALL_RIGHTS | PVRDMA_RIGHT_WINDOW_BIND);
        scene->keys[side][i] = running(ON_SOFT) ? window_new(owner, i + 1) : 0;
    }
}

static uint32_t choose_key(Scene *scene, int side)
{
    const uint32_t *given = scene->keys[side];
    const uint32_t keys[] = { given[0],
                              given[1],
                              given[2],
                              given[3],
                              scene->ends[side]->mr->key,
                              scene->pieces[side][0]->key,
                              scene->pieces[side][1]->key,
                              scene->secrets[side]->key,
                              scene->ends[side]->owner.call_page->key };

    return keys[fuzz_pick(scene->in, G_N_ELEMENTS(keys))];
}

static PvrdmaCall choose_call(Scene *scene, int side)
{
    FuzzInput *in = scene->in;
    const End *end = scene->ends[side];
    PvrdmaCall call = { fuzz_pick(in, PVRDMA_CALL_RESIZE_SRQ + 2),
                        .object = end->owner.pd };

    switch (call.opcode) {
    case PVRDMA_CALL_JOIN:
        call = join_call(end->owner, scene->pieces[side], 1 + fuzz_pick(in, 2),
                         end->mr->iova * fuzz_pick(in, 2),
                         ALL_RIGHTS | PVRDMA_RIGHT_WINDOW_BIND);
        call.join.keys[0] = choose_key(scene, side);
        break;
    case PVRDMA_CALL_SWAP_KEYS:
    case PVRDMA_CALL_CHECK_UNBOUND:
        call.object = choose_key(scene, side);
        call.other_key = choose_key(scene, side);
        break;
    case PVRDMA_CALL_CREATE_WINDOW:
        call.window_type = 1 + fuzz_pick(in, 2);
        break;
    case PVRDMA_CALL_ATTACH:
    case PVRDMA_CALL_DETACH:
        call.object = end->qp->handle;
        call.group[0] = 0xff;
        break;
    case PVRDMA_CALL_RESIZE_CQ:
    case PVRDMA_CALL_MODIFY_CQ:
        call.object = (fuzz_pick(in, 2) ? end->send_cq : end->recv_cq)->handle;
        call.resize.key = choose_key(scene, side);
        call.resize.depth = 1U << fuzz_pick(in, 8);
        if (call.opcode == PVRDMA_CALL_MODIFY_CQ) {
            fuzz_fill(in, &call.modify, sizeof(call.modify));
        }
        break;
    case PVRDMA_CALL_RESIZE_SRQ:
        call.object = end->qp->srq ? end->qp->srq->handle : 0;
        call.resize.key = choose_key(scene, side);
        call.resize.depth = 1U << fuzz_pick(in, 8);
        call.resize.first = fuzz_pick(in, 4);
        break;
    default:
        call.other_key = choose_key(scene, side);
    }
    return call;
}

static void make_call(Scene *scene, int side)
{
    PvrdmaCall call = choose_call(scene, side);
    const PvrdmaCall *shared;

    fuzz_damage(scene->in, &call, offsetof(PvrdmaCall, join.keys[2]));
    shared = call_start(scene->ends[side]->owner, call);
    scene_command(scene, side,
                  (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_QUERY_PORT,
                                   .query.port_num = 1 });
    if (!shared->status && (call.opcode == PVRDMA_CALL_JOIN ||
                            call.opcode == PVRDMA_CALL_CREATE_WINDOW)) {
        scene->keys[side][fuzz_pick(scene->in, KEYS)] = shared->result.lkey;
    }
}

static PvrdmaSendWqe choose_wqe(Scene *scene, int side)
{
    FuzzInput *in = scene->in;
    const End *end = scene->ends[side], *peer = scene->ends[!side];
    uint32_t opcode = fuzz_pick(in, PVRDMA_WQE_BIND + 3);
    PvrdmaSendWqe wqe = wqe_to(peer, opcode);
    PvrdmaBind bind = { end->mr->iova, 9000, choose_key(scene, side),
                        ALL_RIGHTS, fuzz_pick(in, 4) == 3 };

    if (scene->pair->setup.type == PVRDMA_TYPE_UD) {
        wqe = datagram_to(peer, GID_IPV6);
        wqe.wr.ud.remote_qpn = RDMA_MULTICAST_QPN;
        memcpy(wqe.wr.ud.av.dgid, (uint8_t[16]){ 0xff },
               sizeof(wqe.wr.ud.av.dgid));
    } else if (opcode >= PVRDMA_WQE_BIND) {
        return bind_wqe(choose_key(scene, side), bind);
    } else if (opcode <= PVRDMA_WQE_RDMA_READ) {
        wqe.wr.rdma.rkey = choose_key(scene, !side);
    } else {
        wqe.wr.atomic.rkey = choose_key(scene, !side);
    }
    wqe.ex = choose_key(scene, opcode == PVRDMA_WQE_LOCAL_INV ? side : !side);
    wqe.send_flags |= fuzz_pick(in, 2) ? PVRDMA_WQE_FLAG_EMBEDDED : 0;
    wqe.total_len = 2 * fuzz_pick(in, 256);
    return wqe;
}

void fuzz_calls_step(Scene *scene)
{
    uint32_t choice = fuzz_pick(scene->in, 16);
    int side = (int)choice % 2;
    End *end = scene->ends[side];

    if (choice < 6) {
        make_call(scene, side);
    } else if (choice < 8) {
        /* As the kernel does for a process that dies. */
        scene_command(
            scene, side,
            (PvrdmaRequest){
                .cmd = PVRDMA_COMMAND_DESTROY_MR,
                .handle =
                    scene->pieces[side][fuzz_pick(scene->in, 2)]->handle });
    } else if (ring_count(&end->qp->sq) < end->qp->sq.depth) {
        PvrdmaSendWqe wqe = choose_wqe(scene, side);

        qp_post_send(end->qp, wqe,
                     &(PvrdmaSge){ end->mr->iova, 8U << choice % 8,
                                   choose_key(scene, side) });
    }
}
