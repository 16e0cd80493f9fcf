/*
 * journal [SERVER]: the client writes numbered records into the server's
 * memory, connects again if that fails, and reads them back.
 *
 * It has a bug, on purpose. docs/faults.md finds it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define PORT "7471"
#define RECORDS 200
#define TRIES 3

typedef struct Place {
    uint64_t address;
    uint32_t rkey;
} Place;

static uint64_t records[RECORDS];
static Place place;

static void check(bool succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(1);
    }
}

static struct rdma_cm_id *new_endpoint(const char *server)
{
    struct rdma_addrinfo *address, hints = {
        .ai_flags = server ? 0 : RAI_PASSIVE,
        .ai_port_space = RDMA_PS_TCP,
    };
    struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1, 0 },
                                     .sq_sig_all = 1 };
    struct rdma_cm_id *id;

    check(!rdma_getaddrinfo(server, PORT, &hints, &address) &&
              !rdma_create_ep(&id, address, NULL, &attr),
          "endpoint");
    rdma_freeaddrinfo(address);
    return id;
}

static struct ibv_mr *register_records(struct rdma_cm_id *id)
{
    struct ibv_mr *mr =
        ibv_reg_mr(id->pd, records, sizeof(records),
                   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                       IBV_ACCESS_REMOTE_READ);

    check(mr, "ibv_reg_mr");
    return mr;
}

static void serve(void)
{
    struct rdma_cm_id *listener = new_endpoint(NULL), *id;
    struct rdma_conn_param answer = {
        &place, sizeof(place), 1, 1, 0, 7, 7, 0, 0
    };
    struct rdma_cm_event *end;

    check(!rdma_listen(listener, 1), "rdma_listen");
    while (!rdma_get_request(listener, &id)) {
        struct ibv_mr *mr = register_records(id);

        place = (Place){ (uintptr_t)records, mr->rkey };
        if (!rdma_accept(id, &answer) &&
            !rdma_get_cm_event(id->channel, &end)) {
            rdma_ack_cm_event(end);
        }
        rdma_disconnect(id);
        ibv_dereg_mr(mr);
        rdma_destroy_ep(id);
    }
}

static bool succeeds(struct rdma_cm_id *id, int error)
{
    struct ibv_wc wc;

    return !error && rdma_get_send_comp(id, &wc) == 1 && !wc.status;
}

/* Goes on from *done. Returns whether it got to the end. */
static bool session(const char *server, size_t *done)
{
    struct rdma_cm_id *id = new_endpoint(server);
    struct ibv_mr *mr = register_records(id);
    bool good = true;

    check(!rdma_connect(id, NULL), "rdma_connect");
    if (!place.rkey) {
        place = *(const Place *)id->event->param.conn.private_data;
    }
    for (; good && *done < RECORDS; *done += good) {
        records[0] = *done;
        good = succeeds(
            id, rdma_post_write(id, NULL, records, sizeof(*records), mr, 0,
                                place.address + *done * sizeof(*records),
                                place.rkey));
    }
    good =
        good && succeeds(id, rdma_post_read(id, NULL, records, sizeof(records),
                                            mr, 0, place.address, place.rkey));
    rdma_disconnect(id);
    ibv_dereg_mr(mr);
    rdma_destroy_ep(id);
    return good;
}

int main(int argc, char **argv)
{
    size_t done = 0, right = 0;

    if (argc < 2) {
        serve();
        return 1;
    }
    for (int tries = 1; !session(argv[1], &done); tries++) {
        if (tries == TRIES) {
            printf("gave up at record %zu\n", done);
            return 1;
        }
    }
    for (size_t i = 0; i < RECORDS; i++) {
        right += records[i] == i;
    }
    printf("%zu of %d records are right\n", right, RECORDS);
    return right != RECORDS;
}
