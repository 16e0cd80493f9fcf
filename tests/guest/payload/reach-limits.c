/*
 * reach-limits inline|regions: uses the device to its limits, between two QPs
 * of its own.
 *
 * inline sends numbered messages from one buffer, which it overwrites at once.
 * regions registers max_mr_size from each kind of address, and then a whole
 * GiB.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "connect.h"

#define MESSAGES 500
#define MESSAGE_BYTES 1024
#define PAGE 4096
#define GIB (1UL << 30)
#define PIECE_BYTES (16UL << 20)

static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_qp *qps[2];

static void complete(int count)
{
    struct ibv_wc wc;

    while (count) {
        if (ibv_poll_cq(cq, 1, &wc)) {
            check(wc.status == IBV_WC_SUCCESS, ibv_wc_status_str(wc.status));
            count--;
        }
    }
}

static struct ibv_sge registered(void *buffer, size_t bytes, uint32_t *rkey)
{
    struct ibv_mr *mr = ibv_reg_mr(pd, buffer, bytes, ACCESS);

    check(mr, "ibv_reg_mr");
    *rkey = mr->rkey;
    return (struct ibv_sge){ (uintptr_t)buffer, MESSAGE_BYTES, mr->lkey };
}

static void send_inline(void)
{
    static uint32_t out[MESSAGE_BYTES / 4], in[MESSAGES][MESSAGE_BYTES / 4];
    uint32_t rkey, wrong = 0;
    struct ibv_sge from = registered(out, sizeof(out), &rkey);
    struct ibv_sge to = registered(in, sizeof(in), &rkey);
    struct ibv_recv_wr wr = { .sg_list = &to, .num_sge = 1 }, *bad;

    for (uint32_t i = 0; i < MESSAGES; i++) {
        out[0] = out[MESSAGE_BYTES / 4 - 1] = i;
        post_send(qps[0], from,
                  (struct ibv_send_wr){ .opcode = IBV_WR_SEND,
                                        .send_flags = IBV_SEND_INLINE });
    }
    memset(out, 0xff, sizeof(out));
    for (int i = 0; i < MESSAGES; i++, to.addr += MESSAGE_BYTES) {
        check(!ibv_post_recv(qps[1], &wr, &bad), "ibv_post_recv");
    }
    complete(2 * MESSAGES);
    for (uint32_t i = 0; i < MESSAGES; i++) {
        wrong += in[i][0] != i || in[i][MESSAGE_BYTES / 4 - 1] != i;
    }
    printf("%u of %u are wrong\n", wrong, MESSAGES);
}

/* The same memory over and over, as the guest has less. */
static char *map_gib(void)
{
    char *start = mmap(NULL, GIB + PIECE_BYTES, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int fd = memfd_create("piece", 0);

    check(start != MAP_FAILED && !ftruncate(fd, PIECE_BYTES), "memory");
    for (char *at = start; at <= start + GIB; at += PIECE_BYTES) {
        check(mmap(at, PIECE_BYTES, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_FIXED, fd, 0) == at,
              "mmap");
    }
    return start;
}

static void write_end_of(char *start, size_t bytes)
{
    static char text[MESSAGE_BYTES];
    struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE };
    struct ibv_sge from = registered(text, sizeof(text), &wr.wr.rdma.rkey);

    memset(text, text[0] + 1, sizeof(text));
    registered(start, bytes, &wr.wr.rdma.rkey);
    wr.wr.rdma.remote_addr = (uintptr_t)start + bytes - sizeof(text);
    post_send(qps[0], from, wr);
    complete(1);
    check(!memcmp(start + bytes - sizeof(text), text, sizeof(text)), "data");
    printf("%zu\n", bytes);
}

static void register_regions(void)
{
    char *start = map_gib();
    struct ibv_device_attr attr;

    check(!ibv_query_device(pd->context, &attr), "ibv_query_device");
    write_end_of(start, attr.max_mr_size);
    write_end_of(start + PAGE - 1, attr.max_mr_size);
    write_end_of(start, GIB);
}

int main(int argc, char **argv)
{
    pd = open_device();
    cq = ibv_create_cq(pd->context, 2 * MESSAGES, NULL, NULL, 0);
    for (int i = 0; i < 2; i++) {
        qps[i] = ibv_create_qp(pd, &(struct ibv_qp_init_attr){
                                       .send_cq = cq,
                                       .recv_cq = cq,
                                       .cap = { MESSAGES, MESSAGES, 1, 1, 0 },
                                       .qp_type = IBV_QPT_RC,
                                       .sq_sig_all = 1 });
        check(qps[i], "ibv_create_qp");
    }
    connect_qp(qps[0], address_of(qps[1]), 18);
    connect_qp(qps[1], address_of(qps[0]), 18);
    (strcmp(argv[argc - 1], "inline") ? register_regions : send_inline)();
    return 0;
}
