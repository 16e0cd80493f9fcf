/*
 * check-region BYTES [SERVER]: the client READs the server's whole region, and
 * then WRITEs it. Every word differs, and each end checks all that it gets.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "meet.h"

#define REQUEST_BYTES (1UL << 20)
/* One second: an emulated peer can be slow. */
#define TIMEOUT_CODE 18
#define READ_SEED 0x9e3779b97f4a7c15ULL
#define WRITE_SEED 0xc2b2ae3d27d4eb4fULL

static void fill(const struct ibv_mr *mr, uint64_t seed)
{
    for (size_t i = 0; i < mr->length / sizeof(seed); i++) {
        ((uint64_t *)mr->addr)[i] = (i + 1) * seed;
    }
}

static void expect(const struct ibv_mr *mr, uint64_t seed)
{
    for (size_t i = 0; i < mr->length / sizeof(seed); i++) {
        if (((uint64_t *)mr->addr)[i] != (i + 1) * seed) {
            printf("wrong data at byte %zu\n", i * sizeof(seed));
            exit(1);
        }
    }
    printf("checked %zu bytes\n", mr->length);
}

static void transfer(struct ibv_qp *qp, const struct ibv_mr *mr, Card peer,
                     enum ibv_wr_opcode opcode)
{
    for (size_t at = 0; at < mr->length; at += REQUEST_BYTES) {
        size_t left = mr->length - at;
        struct ibv_wc done;
        int count;

        post_send(
            qp,
            (struct ibv_sge){ (uintptr_t)mr->addr + at,
                              left < REQUEST_BYTES ? left : REQUEST_BYTES,
                              mr->lkey },
            (struct ibv_send_wr){ .opcode = opcode,
                                  .wr.rdma = { peer.start + at, peer.rkey } });
        while (!(count = ibv_poll_cq(qp->send_cq, 1, &done))) {
        }
        check(count == 1, "ibv_poll_cq");
        check(done.status == IBV_WC_SUCCESS, ibv_wc_status_str(done.status));
    }
}

int main(int argc, char **argv)
{
    struct ibv_pd *pd = open_device();
    size_t bytes = argc > 1 ? strtoul(argv[1], NULL, 0) : 0;
    /* It does not start on a page. */
    void *memory = bytes ? calloc(1, bytes) : NULL;
    struct ibv_mr *mr = memory ? ibv_reg_mr(pd, memory, bytes, ACCESS) : NULL;
    struct ibv_cq *cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0);
    struct ibv_qp *qp = cq ? create_qp(pd, cq) : NULL;
    const char *server = argc > 2 ? argv[2] : NULL;
    Card peer;
    int fd;

    check(mr && qp, "usage: check-region BYTES [SERVER]");
    if (!server) {
        fill(mr, READ_SEED);
    }
    fd = meet(server);
    peer = exchange(fd, (Card){ address_of(qp), (uintptr_t)memory, mr->rkey });
    connect_qp(qp, peer.address, TIMEOUT_CODE);
    exchange(fd, peer);
    if (server) {
        transfer(qp, mr, peer, IBV_WR_RDMA_READ);
        expect(mr, READ_SEED);
        fill(mr, WRITE_SEED);
        transfer(qp, mr, peer, IBV_WR_RDMA_WRITE);
    }
    exchange(fd, peer);
    if (!server) {
        expect(mr, WRITE_SEED);
    }
    return 0;
}
