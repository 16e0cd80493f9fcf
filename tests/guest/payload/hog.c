/*
 * hog BYTES: connects every QP that the device has left to itself, and keeps
 * each busy with READs of that size. It makes /tmp/hogging once all are.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_QPS 65536
#define GID_INDEX 1
/* A region shows these bytes again and again, so a small guest can have it. */
#define TILE_BYTES (4UL << 20)
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ)

static void check(bool succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(1);
    }
}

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

static void connect_to_itself(struct ibv_qp *qp)
{
    static const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                        IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                        IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                        IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
    };
    struct ibv_qp_attr attr = {
        .port_num = 1,
        .qp_access_flags = ACCESS,
        .path_mtu = IBV_MTU_4096,
        .dest_qp_num = qp->qp_num,
        .max_rd_atomic = 16,
        .max_dest_rd_atomic = 16,
        .ah_attr = { .is_global = 1,
                     .port_num = 1,
                     .grh = { .sgid_index = GID_INDEX, .hop_limit = 1 } },
    };

    check(!ibv_query_gid(qp->context, 1, GID_INDEX, &attr.ah_attr.grh.dgid),
          "ibv_query_gid");
    while (attr.qp_state++ < IBV_QPS_RTS) {
        check(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]),
              "ibv_modify_qp");
    }
}

static void post_read(struct ibv_qp *qp, struct ibv_mr *mr, uint64_t id)
{
    struct ibv_sge sge = { (uintptr_t)mr->addr, mr->length, mr->lkey };
    struct ibv_send_wr *bad, read = {
        .wr_id = id,
        .sg_list = &sge,
        .num_sge = 1,
        .opcode = IBV_WR_RDMA_READ,
        .wr.rdma = { sge.addr, mr->rkey },
    };

    check(!ibv_post_send(qp, &read, &bad), "ibv_post_send");
}

int main(int argc, char **argv)
{
    static struct ibv_qp *qps[MAX_QPS];
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context =
        devices && *devices && argc == 2 ? ibv_open_device(*devices) : NULL;
    struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
    struct ibv_cq *cq =
        pd ? ibv_create_cq(context, MAX_QPS, NULL, NULL, 0) : NULL;
    struct ibv_mr *mr = cq ? tiled_region(pd, strtoul(argv[1], NULL, 0)) : NULL;
    struct ibv_qp_init_attr wanted = { .send_cq = cq,
                                       .recv_cq = cq,
                                       .cap = { 1, 1, 1, 1, 0 },
                                       .qp_type = IBV_QPT_RC,
                                       .sq_sig_all = 1 };
    int count = 0;

    check(mr, "usage: hog BYTES, with an RDMA device");
    for (; count < MAX_QPS && (qps[count] = ibv_create_qp(pd, &wanted));
         count++) {
        connect_to_itself(qps[count]);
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
