/*
 * send-messages COUNT: sends itself that many signalled messages, one at a
 * time. Like most programs, it polls its CQ until that is empty.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "connect.h"

#define MESSAGE_BYTES 64
#define POLL_BATCH 16

int main(int argc, char **argv)
{
    static uint64_t buffers[2][MESSAGE_BYTES / sizeof(uint64_t)];
    struct ibv_pd *pd = open_device();
    struct ibv_mr *mr = ibv_reg_mr(pd, buffers, sizeof(buffers), ACCESS);
    struct ibv_cq *cq = ibv_create_cq(pd->context, POLL_BATCH, NULL, NULL, 0);
    struct ibv_qp *qp = cq ? create_qp(pd, cq) : NULL;

    check(mr && qp && argc == 2, "usage: send-messages COUNT");
    connect_qp(qp, address_of(qp), 0);
    for (uint64_t left = strtoull(argv[1], NULL, 0); left; left--) {
        struct ibv_sge from = { (uintptr_t)buffers[0], MESSAGE_BYTES,
                                mr->lkey };
        struct ibv_sge to = { (uintptr_t)buffers[1], MESSAGE_BYTES, mr->lkey };
        struct ibv_recv_wr *bad, receive = { .sg_list = &to, .num_sge = 1 };
        struct ibv_wc done[POLL_BATCH];

        buffers[0][0] = left;
        check(!ibv_post_recv(qp, &receive, &bad), "ibv_post_recv");
        post_send(qp, from, (struct ibv_send_wr){ .opcode = IBV_WR_SEND });
        for (int got = 0; got < 2;) {
            int count = ibv_poll_cq(cq, POLL_BATCH - got, done + got);

            check(count >= 0, "ibv_poll_cq");
            got += count;
        }
        check(!done[0].status && !done[1].status && buffers[1][0] == left,
              "a message");
    }
    return 0;
}
