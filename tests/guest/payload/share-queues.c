/*
 * share-queues MESSAGES: one thread on each processor sends that many on its
 * own connection. All share one CQ and one SRQ, so any thread may take any
 * completion. Prints how many messages arrived whole, each once.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "connect.h"

#define MAX_THREADS 8
#define BUFFERS 16
#define WORDS 2048
#define IS_SEND (1ULL << 32)

typedef struct Thread {
    pthread_t id;
    struct ibv_qp *qp;
    atomic_bool sending;
    uint32_t message[WORDS];
} Thread;

static struct {
    Thread threads[MAX_THREADS];
    uint32_t buffers[BUFFERS][WORDS];
} memory;

static struct ibv_cq *cq;
static struct ibv_srq *srq;
static uint32_t lkey, messages, total;
static atomic_uint arrived;
static atomic_bool *seen;

/* A message's first word is its number, and the rest follows from that. */
static uint32_t words_in(uint32_t number)
{
    return 1 + number * 2654435761U % (number % 2 ? 16 : WORDS);
}

static void post_buffer(uint64_t index)
{
    struct ibv_sge sge = { (uintptr_t)memory.buffers[index],
                           sizeof(*memory.buffers), lkey };
    struct ibv_recv_wr wr = { index, NULL, &sge, 1 }, *bad;

    check(!ibv_post_srq_recv(srq, &wr, &bad), "ibv_post_srq_recv");
}

static void send_message(Thread *thread, uint32_t number)
{
    struct ibv_sge sge = { (uintptr_t)thread->message,
                           words_in(number) * sizeof(uint32_t), lkey };

    for (uint32_t i = 0; i < words_in(number); i++) {
        thread->message[i] = number + i;
    }
    thread->sending = true;
    post_send(
        thread->qp, sge,
        (struct ibv_send_wr){ .wr_id = IS_SEND + (thread - memory.threads),
                              .opcode = IBV_WR_SEND });
}

static void take_message(const struct ibv_wc *wc)
{
    const uint32_t *words = memory.buffers[wc->wr_id];
    uint32_t number = words[0];

    check(number < total && !atomic_exchange(&seen[number], true) &&
              wc->byte_len == words_in(number) * sizeof(uint32_t),
          "a message's number or length");
    for (uint32_t i = 0; i < words_in(number); i++) {
        check(words[i] == number + i, "a message's data");
    }
    post_buffer(wc->wr_id);
    arrived++;
}

static void *run(void *opaque)
{
    Thread *thread = opaque;
    uint32_t index = thread - memory.threads, sent = 0;
    cpu_set_t one = { 0 };
    struct ibv_wc wc;

    CPU_SET(index, &one);
    check(!sched_setaffinity(0, sizeof(one), &one), "sched_setaffinity");
    while (arrived < total) {
        if (sent < messages && !thread->sending) {
            send_message(thread, index * messages + sent++);
        }
        if (ibv_poll_cq(cq, 1, &wc) != 1) {
            continue;
        }
        check(wc.status == IBV_WC_SUCCESS, ibv_wc_status_str(wc.status));
        if (wc.wr_id & IS_SEND) {
            memory.threads[wc.wr_id - IS_SEND].sending = false;
        } else {
            take_message(&wc);
        }
    }
    return NULL;
}

/* Returns the end that sends. */
static struct ibv_qp *connect_pair(struct ibv_pd *pd)
{
    struct ibv_qp *sender = create_qp(pd, cq);
    struct ibv_qp *receiver =
        ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .send_cq = cq,
                                                      .recv_cq = cq,
                                                      .srq = srq,
                                                      .cap = { 1, 0, 1, 0, 0 },
                                                      .qp_type = IBV_QPT_RC });

    check(sender && receiver, "ibv_create_qp");
    connect_qp(sender, address_of(receiver), 17);
    connect_qp(receiver, address_of(sender), 17);
    return sender;
}

int main(int argc, char **argv)
{
    long threads = sysconf(_SC_NPROCESSORS_ONLN);
    struct ibv_pd *pd = open_device();
    struct ibv_mr *mr = ibv_reg_mr(pd, &memory, sizeof(memory), ACCESS);

    messages = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    check(messages && threads <= MAX_THREADS, "usage: share-queues MESSAGES");
    total = messages * threads;
    seen = calloc(total, sizeof(*seen));
    cq = ibv_create_cq(pd->context, BUFFERS + MAX_THREADS, NULL, NULL, 0);
    srq = ibv_create_srq(
        pd, &(struct ibv_srq_init_attr){ .attr = { BUFFERS, 1, 0 } });
    check(mr && seen && cq && srq, "creating the queues");
    lkey = mr->lkey;
    for (int i = 0; i < BUFFERS; i++) {
        post_buffer(i);
    }
    for (Thread *each = memory.threads; each < memory.threads + threads;
         each++) {
        each->qp = connect_pair(pd);
        check(!pthread_create(&each->id, NULL, run, each), "pthread_create");
    }
    for (int i = 0; i < threads; i++) {
        pthread_join(memory.threads[i].id, NULL);
    }
    return printf("%u\n", arrived) < 0;
}
