/*
 * busy-qps COUNT BYTES [SERVER]: the client keeps that many QPs busy with each
 * operation in turn. None may fail or starve, and each end checks its data.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <string.h>

#include "meet.h"

#define TIMEOUT_CODE 14
#define ROUNDS 4

static int count, peer_socket;
static uint32_t bytes;
static struct ibv_qp **qps;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static Card peer;

static struct ibv_sge region(uint32_t length)
{
    return (struct ibv_sge){ (uintptr_t)mr->addr, length, mr->lkey };
}

static void post(int index, enum ibv_wr_opcode opcode)
{
    struct ibv_send_wr wr = { .wr_id = index, .opcode = opcode };
    bool atomic = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;

    if (atomic) {
        wr.wr.atomic.remote_addr = peer.start;
        wr.wr.atomic.compare_add = 1;
        wr.wr.atomic.rkey = peer.rkey;
    } else {
        wr.wr.rdma.remote_addr = peer.start;
        wr.wr.rdma.rkey = peer.rkey;
    }
    post_send(qps[index], region(atomic ? 8 : bytes), wr);
}

static void post_recv(int index)
{
    struct ibv_sge sge = region(bytes);
    struct ibv_recv_wr *bad,
        wr = { .wr_id = index, .sg_list = &sge, .num_sge = 1 };

    check(!ibv_post_recv(qps[index], &wr, &bad), "ibv_post_recv");
}

static int next_done(void)
{
    struct ibv_wc done;
    int found;

    while (!(found = ibv_poll_cq(cq, 1, &done))) {
    }
    check(found == 1, "ibv_poll_cq");
    check(done.status == IBV_WC_SUCCESS, ibv_wc_status_str(done.status));
    return (int)done.wr_id;
}

static void keep_busy(enum ibv_wr_opcode opcode)
{
    int *rounds = calloc(count, sizeof(int)), begun = 0;

    for (int i = 0; i < count; i++) {
        post(i, opcode);
    }
    for (int left = count * ROUNDS; left; left--) {
        int index = next_done();

        begun += !rounds[index]++;
        if (rounds[index] < ROUNDS) {
            post(index, opcode);
        } else {
            check(begun == count, "a QP starves");
        }
    }
    free(rounds);
}

static void expect(uint8_t value)
{
    for (uint32_t i = 0; i < bytes; i++) {
        check(((uint8_t *)mr->addr)[i] == value, "wrong data");
    }
}

static void run(enum ibv_wr_opcode opcode, bool client)
{
    bool atomic = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    bool source = client != (opcode == IBV_WR_RDMA_READ);
    int receives = !client && opcode == IBV_WR_SEND ? count : 0;

    memset(mr->addr, source ? 1 + opcode : 0, bytes);
    for (int i = 0; i < receives; i++) {
        post_recv(i);
    }
    exchange(peer_socket, peer);
    if (client) {
        keep_busy(opcode);
    }
    for (int left = receives * ROUNDS; left; left--) {
        post_recv(next_done());
    }
    exchange(peer_socket, peer);
    if (!atomic) {
        expect(1 + opcode);
    } else if (!client) {
        check(*(uint64_t *)mr->addr == (uint64_t)count * ROUNDS, "wrong sum");
    }
}

int main(int argc, char **argv)
{
    static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_READ,
                                                  IBV_WR_RDMA_WRITE,
                                                  IBV_WR_SEND,
                                                  IBV_WR_ATOMIC_FETCH_AND_ADD };
    struct ibv_pd *pd = open_device();
    const char *server = argc > 3 ? argv[3] : NULL;

    check(argc > 2, "usage: busy-qps COUNT BYTES [SERVER]");
    count = (int)strtol(argv[1], NULL, 0);
    bytes = strtoul(argv[2], NULL, 0);
    qps = calloc(count, sizeof(struct ibv_qp *));
    mr = ibv_reg_mr(pd, calloc(1, bytes), bytes, ACCESS);
    cq = ibv_create_cq(pd->context, count, NULL, NULL, 0);
    check(qps && mr && cq, "setting up");
    peer_socket = meet(server);
    for (int i = 0; i < count; i++) {
        qps[i] = create_qp(pd, cq);
        check(qps[i], "ibv_create_qp");
        peer = exchange(peer_socket, (Card){ address_of(qps[i]),
                                             (uintptr_t)mr->addr, mr->rkey });
        connect_qp(qps[i], peer.address, TIMEOUT_CODE);
    }
    for (size_t i = 0; i < sizeof(opcodes) / sizeof(*opcodes); i++) {
        run(opcodes[i], server);
    }
    printf("%d requests\n", 4 * ROUNDS * count);
    return 0;
}
