/*
 * send-messages COUNT WINDOW: sends itself that many signalled messages, a
 * window at a time. Like most programs, it polls its CQ until that is empty.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "connect.h"

#define MESSAGE_BYTES 64
#define LARGEST_WINDOW 128
#define POLL_BATCH 16

static uint64_t buffers[2][LARGEST_WINDOW][MESSAGE_BYTES / sizeof(uint64_t)];

static void send_window(struct ibv_qp *qp, uint32_t key, uint64_t first,
                        uint32_t window)
{
    struct ibv_wc done[POLL_BATCH];

    for (uint32_t i = 0; i < window; i++) {
        struct ibv_sge from = { (uintptr_t)buffers[0][i], MESSAGE_BYTES, key };
        struct ibv_sge to = { (uintptr_t)buffers[1][i], MESSAGE_BYTES, key };
        struct ibv_recv_wr *bad, receive = { .sg_list = &to, .num_sge = 1 };

        buffers[0][i][0] = first + i;
        check(!ibv_post_recv(qp, &receive, &bad), "ibv_post_recv");
        post_send(qp, from, (struct ibv_send_wr){ .opcode = IBV_WR_SEND });
    }
    for (uint32_t got = 0; got < 2 * window;) {
        int count = ibv_poll_cq(qp->send_cq, POLL_BATCH, done);

        check(count >= 0, "ibv_poll_cq");
        for (got += count; count--;) {
            check(!done[count].status, "a completion");
        }
    }
    for (uint32_t i = 0; i < window; i++) {
        check(buffers[1][i][0] == first + i, "a message");
    }
}

int main(int argc, char **argv)
{
    uint32_t window = argc == 3 ? strtoul(argv[2], NULL, 0) : 0;
    struct ibv_pd *pd = open_device();
    struct ibv_mr *mr = ibv_reg_mr(pd, buffers, sizeof(buffers), ACCESS);
    struct ibv_cq *cq =
        ibv_create_cq(pd->context, 2 * LARGEST_WINDOW, NULL, NULL, 0);
    struct ibv_qp_init_attr shape = { .send_cq = cq,
                                      .recv_cq = cq,
                                      .cap = { window, window, 1, 1, 0 },
                                      .qp_type = IBV_QPT_RC,
                                      .sq_sig_all = 1 };
    struct ibv_qp *qp;

    check(window && window <= LARGEST_WINDOW,
          "usage: send-messages COUNT WINDOW");
    qp = cq ? ibv_create_qp(pd, &shape) : NULL;
    check(mr && qp, "creating a QP");
    connect_qp(qp, address_of(qp), 0);
    for (uint64_t sent = 0; sent < strtoull(argv[1], NULL, 0); sent += window) {
        send_window(qp, mr->lkey, sent + 1, window);
    }
    return 0;
}
