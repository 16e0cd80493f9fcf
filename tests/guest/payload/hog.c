/*
 * hog BYTES: connects every QP that the device has left to itself, and keeps
 * each busy with READs of that size. It makes /tmp/hogging once all are.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "connect.h"

#define MAX_QPS 65536
/* A region shows these bytes again and again, so a small guest can have it. */
#define TILE_BYTES (4UL << 20)

static struct ibv_mr *tiled_region(struct ibv_pd *pd, size_t bytes)
{
    int tile = memfd_create("tile", 0);
    char *start = mmap(NULL, bytes + TILE_BYTES, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    check(start != MAP_FAILED && !ftruncate(tile, TILE_BYTES), "tile");
    for (size_t at = 0; at < bytes; at += TILE_BYTES) {
        check(mmap(start + at, TILE_BYTES, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_FIXED | MAP_POPULATE, tile,
                   0) != MAP_FAILED,
              "mmap");
    }
    return ibv_reg_mr(pd, start, bytes, ACCESS);
}

static void post_read(struct ibv_qp *qp, struct ibv_mr *mr, uint64_t id)
{
    post_send(
        qp, (struct ibv_sge){ (uintptr_t)mr->addr, mr->length, mr->lkey },
        (struct ibv_send_wr){ .wr_id = id,
                              .opcode = IBV_WR_RDMA_READ,
                              .wr.rdma = { (uintptr_t)mr->addr, mr->rkey } });
}

int main(int argc, char **argv)
{
    static struct ibv_qp *qps[MAX_QPS];
    struct ibv_pd *pd = open_device();
    struct ibv_cq *cq = ibv_create_cq(pd->context, MAX_QPS, NULL, NULL, 0);
    struct ibv_mr *mr =
        cq && argc == 2 ? tiled_region(pd, strtoul(argv[1], NULL, 0)) : NULL;
    int count = 0;

    check(mr, "usage: hog BYTES");
    for (; count < MAX_QPS && (qps[count] = create_qp(pd, cq)); count++) {
        connect_qp(qps[count], address_of(qps[count]), 0);
    }
    for (int i = 0; i < count; i++) {
        post_read(qps[i], mr, i);
    }
    close(creat("/tmp/hogging", 0600));
    for (struct ibv_wc done;;) {
        if (ibv_poll_cq(cq, 1, &done) == 1) {
            check(done.status == IBV_WC_SUCCESS, "a READ");
            post_read(qps[done.wr_id], mr, done.wr_id);
        }
    }
}
