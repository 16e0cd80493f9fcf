/*
 * outlive-move BYTES [SERVER]: the client WRITEs the server's region, round and
 * round, until the server's VM has moved to another adapter. The server checks
 * every WRITE that was acknowledged. Its old PD, CQ and region must then serve
 * a new QP, and its old rkey must not.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <poll.h>
#include <string.h>

#include "meet.h"

#define BLOCK_WORDS 8192UL
#define BLOCK_BYTES (BLOCK_WORDS * sizeof(uint64_t))
#define TIMEOUT_CODE 18

static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static uint64_t *words, blocks;
static int fd;

static struct ibv_qp *new_connection(Card *peer)
{
    struct ibv_qp *qp = create_qp(pd, cq);

    EXPECT(qp);
    *peer = exchange(fd, (Card){ address_of(qp), (uintptr_t)words, mr->rkey });
    connect_qp(qp, peer->address, TIMEOUT_CODE);
    exchange(fd, *peer);
    return qp;
}

static void send_block(struct ibv_qp *qp, enum ibv_wr_opcode opcode, Card peer,
                       uint64_t serial)
{
    for (size_t i = 0; i < BLOCK_WORDS; i++) {
        words[i] = serial;
    }
    post_send(qp, (struct ibv_sge){ (uintptr_t)words, BLOCK_BYTES, mr->lkey },
              (struct ibv_send_wr){
                  .opcode = opcode,
                  .wr.rdma = { peer.start + serial % blocks * BLOCK_BYTES,
                               peer.rkey } });
}

/* Returns -1 if the socket, which may be -1 too, has a message first. */
static int next_status(int socket)
{
    struct ibv_wc done;

    while (!ibv_poll_cq(cq, 1, &done)) {
        if (poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, 2)) {
            return -1;
        }
    }
    return (int)done.status;
}

static void run_client(void)
{
    Card peer;
    struct ibv_qp *qp = new_connection(&peer);
    uint64_t serial = blocks;

    do {
        send_block(qp, IBV_WR_RDMA_WRITE, peer, serial++);
    } while (next_status(fd) == IBV_WC_SUCCESS);
    EXPECT(!ibv_destroy_qp(qp));
    while (ibv_poll_cq(cq, 1, &(struct ibv_wc){ 0 })) {
    }
    exchange(fd, (Card){ .start = serial - 1 });

    qp = new_connection(&peer);
    send_block(qp, IBV_WR_SEND, peer, 1);
    EXPECT(next_status(-1) == IBV_WC_SUCCESS);
    send_block(qp, IBV_WR_RDMA_WRITE, peer, 0);
    EXPECT(next_status(-1) == IBV_WC_REM_ACCESS_ERR);
    exchange(fd, peer);
}

static void await_events(void)
{
    uint64_t due = 1ULL << IBV_EVENT_QP_FATAL | 1ULL << IBV_EVENT_DEVICE_FATAL;
    struct ibv_async_event event;

    while (due) {
        EXPECT(!ibv_get_async_event(pd->context, &event));
        due &= ~(1ULL << event.event_type);
        ibv_ack_async_event(&event);
    }
}

/* Any part of the WRITE that was not acknowledged may have landed. */
static void expect_writes_before(uint64_t unsure)
{
    EXPECT(unsure >= 2 * blocks);
    for (uint64_t serial = unsure - blocks; serial < unsure; serial++) {
        const uint64_t *block = words + serial % blocks * BLOCK_WORDS;

        for (size_t i = 0; i < BLOCK_WORDS; i++) {
            EXPECT(block[i] == serial ||
                   (block[i] == unsure && serial + blocks == unsure));
        }
    }
}

static void post_receive(struct ibv_qp *qp)
{
    struct ibv_sge sge = { (uintptr_t)words, BLOCK_BYTES, mr->lkey };
    struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

    EXPECT(!ibv_post_recv(qp, &wr, &bad));
}

static void run_server(void)
{
    Card peer;
    struct ibv_qp *old = new_connection(&peer), *qp;

    post_receive(old);
    await_events();
    EXPECT(next_status(-1) == IBV_WC_WR_FLUSH_ERR);
    expect_writes_before(exchange(fd, peer).start);

    qp = new_connection(&peer);
    EXPECT(qp->qp_num != old->qp_num);
    post_receive(qp);
    EXPECT(next_status(-1) == IBV_WC_SUCCESS);
    exchange(fd, peer);
    for (size_t i = 0; i < BLOCK_WORDS; i++) {
        EXPECT(words[i] == 1);
    }
    printf("checked %zu bytes\n", mr->length);
}

int main(int argc, char **argv)
{
    const char *server = argc > 2 ? argv[2] : NULL;
    size_t bytes;

    blocks = argc > 1 ? strtoul(argv[1], NULL, 0) / BLOCK_BYTES : 0;
    check(blocks, "usage: outlive-move BYTES [SERVER]");
    bytes = (server ? 1 : blocks) * BLOCK_BYTES;
    pd = open_device();
    cq = ibv_create_cq(pd->context, 2, NULL, NULL, 0);
    words = malloc(bytes);
    EXPECT(cq && words);
    mr = ibv_reg_mr(pd, memset(words, 0xff, bytes), bytes, ACCESS);
    EXPECT(mr);
    fd = meet(server);
    (server ? run_client : run_server)();
    return 0;
}
