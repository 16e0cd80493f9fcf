/*
 * The verbs backend on the strict adapter. The guest is hostile, and so is
 * whatever answers on the socket to rdmacm-mux. The host changes meanwhile.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <sys/socket.h>

#include "fuzz.h"
#include "hw/rdma/mux/mux_protocol.h"
#include "tests/adapter/strict.h"

static void send_record(Scene *scene, int side)
{
    FuzzInput *in = scene->in;
    SimNode *node = scene->ends[side]->node;
    int family = scene->pair->setup.gid;
    RdmaGid source = driver_gid(scene->ends[!side]->node, family);
    RdmaMuxRecord record = { .type = fuzz_pick(in, 4) == 3,
                             .operation = RDMA_MUX_MAD - fuzz_pick(in, 3),
                             .gid = driver_gid(node, family),
                             .status = fuzz_pick(in, 6),
                             .mad_length = RDMA_MUX_MAD_BYTES };

    memcpy(record.umad.addr.gid, &source, sizeof(source));
    fuzz_damage(in, &record, offsetof(RdmaMuxRecord, mad));
    send(node->mux_relay, &record,
         fuzz_pick(in, 16) == 15 ? fuzz_pick(in, sizeof(record)) :
                                   sizeof(record),
         MSG_NOSIGNAL);
}

static void change_host(Scene *scene, int side)
{
    const End *end = scene->ends[side];
    RdmaGid gid = driver_gid(end->node, scene->pair->setup.gid);

    switch (fuzz_pick(scene->in, 4)) {
    case 0:
        sim_connect_mux(end->node);
        break;
    case 1:
        strict_move_address(&gid);
        break;
    case 2:
        fuzz_damage(scene->in, &gid, sizeof(gid));
        strict_add_address(&gid);
        break;
    default:
        strict_set_conditions((StrictConditions){
            .port_down = fuzz_pick(scene->in, 2),
            .resize_fails = fuzz_pick(scene->in, 2),
        });
        break;
    }
}

static void step(Scene *scene)
{
    uint32_t choice;

    if (!scene->in->left) {
        return;
    }
    choice = fuzz_pick(scene->in, 16);
    if (choice < 12) {
        fuzz_guest_step(scene);
    } else if (choice < 14) {
        send_record(scene, (int)choice % 2);
    } else {
        change_host(scene, (int)choice % 2);
    }
}

void fuzz_verbs(FuzzInput *in)
{
    static const TestTarget adapters[] = {
        { .where = ON_MLX5, .adapter = "mlx5" },
        { .where = ON_BNXT_RE, .adapter = "bnxt_re" },
        { .where = ON_IRDMA, .adapter = "irdma" },
    };
    uint32_t kind = fuzz_pick(in, 256);
    const TestTarget *target = &adapters[kind % G_N_ELEMENTS(adapters)];
    Driver **drivers = verbs_devices_take(target);
    Scene scene;

    /* Scattered pages cost system calls, so only some inputs have them. */
    drivers[0]->node->page_run = drivers[1]->node->page_run = kind % 4 ? 64 : 0;
    scene_begin_with(&scene, in, drivers);
    verbs_jobs_set_overtaker((VerbsOvertaker){ kind / 32, step, &scene });
    while (in->left) {
        step(&scene);
    }
    verbs_jobs_set_overtaker((VerbsOvertaker){ 0 });
    strict_set_conditions((StrictConditions){ 0 });
    scene_check_bystanders(&scene);
    verbs_devices_check_and_return();
}
