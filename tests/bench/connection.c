/*
 * One end of a stream of messages, over one or more QPs.
 *
 * Small messages each have a slot and a number, which the receiver checks.
 * Large ones share a buffer, as in perftest, whose every byte is checked at the
 * end.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "bench.h"
#include "provider_glue.h"

#define DEPTH 1024
#define NUMBERED_UP_TO 4096
#define SMALL_WINDOW 256
#define LARGE_WINDOW 16
#define SIGNAL_EVERY 32
#define HUGE_PAGE_PAGES 512

typedef struct Card {
    uint64_t iova;
    uint32_t rkey;
    uint32_t qpn;
    uint8_t mac[RDMA_MAC_BYTES];
    uint8_t node;
} Card;

static Setup setup_for(uint32_t depth)
{
    return (Setup){ .type = PVRDMA_TYPE_RC,
                    .mtu = RDMA_MAX_MTU,
                    .depth = depth,
                    .cq_depth = 16 * DEPTH,
                    .max_sge = 1 };
}

static Connection *connection_new(Driver *driver, const Options *options)
{
    Connection *c = g_new0(Connection, 1);
    bool numbered = options->size <= NUMBERED_UP_TO;
    Setup setup = setup_for(1);

    /* The provider sees its rings through a process's contiguous mapping. */
    driver->node->page_run = options->extended ? UINT32_MAX : 0;
    setup.extended = options->extended;
    end_init(&c->end, driver, &setup);
    c->end.owner.options.max_inline = 0;
    driver->node->page_run = options->huge_pages ? HUGE_PAGE_PAGES : 0;
    c->size = options->size;
    c->window = numbered ? SMALL_WINDOW : LARGE_WINDOW;
    c->slots = numbered ? DEPTH * options->busy_qps : 1;
    c->signal_every = numbered && !options->signal_all ? SIGNAL_EVERY : 1;
    c->mr = mr_new(c->end.owner, 2ULL * c->slots * c->size, 0, ALL_RIGHTS);
    driver->node->page_run = options->extended ? UINT32_MAX : 0;
    c->wqe = (PvrdmaSendWqe){ .opcode = options->opcode, .num_sge = 1 };
    c->qps = g_ptr_array_new();
    return c;
}

static void ring_for_provider(void *opaque, unsigned offset, uint32_t value)
{
    Connection *c = opaque;

    c->doorbells++;
    doorbell(c->end.owner, offset, value);
}

static ProviderRing for_provider(Ring *ring)
{
    return (ProviderRing){ ring->state, ring_slot(ring, 0), ring->depth,
                           ring->stride };
}

static void give_to_provider(Connection *c)
{
    struct ibv_context *context = provider_open(ring_for_provider, c);
    End *end = &c->end;

    c->qp =
        provider_adopt_qp(provider_adopt_cq(context, end->send_cq->handle,
                                            for_provider(&end->send_cq->ring)),
                          provider_adopt_cq(context, end->recv_cq->handle,
                                            for_provider(&end->recv_cq->ring)),
                          end->qp->handle, for_provider(&end->qp->sq),
                          for_provider(&end->qp->rq));
}

/* The busy QPs are spread among the idle ones. */
static Card add_qp(Connection *c, const Options *options, int index)
{
    int spacing = 1 + options->idle_qps / options->busy_qps;
    Setup setup = setup_for(index % spacing ? 1 : DEPTH);
    SimNode *node = c->end.node;
    Card card = { c->mr->iova, c->mr->rkey, 0, { 0 }, node - node->sim->nodes };

    end_new_qp(&c->end, &setup, NULL);
    if (index % spacing == 0) {
        g_ptr_array_add(c->qps, c->end.qp);
    }
    if (options->extended) {
        g_assert(index == 0 && options->opcode == PVRDMA_WQE_SEND);
        give_to_provider(c);
    }
    card.qpn = c->end.qp->number;
    memcpy(card.mac, node->link.mac, sizeof(card.mac));
    return card;
}

static void connect_to(Connection *c, const Card *card)
{
    Setup setup = setup_for(1);
    Qp qp = { .number = card->qpn };
    End peer = { .node = &c->end.node->sim->nodes[card->node], .qp = &qp };

    memcpy(peer.node->link.mac, card->mac, sizeof(card->mac));
    end_aim(&c->end, &peer, &setup);
    c->end.attr.min_rnr_timer = 1;
    end_connect(&c->end, PVRDMA_TYPE_RC, PVRDMA_STATE_RTS);
    c->remote_iova = card->iova;
    c->wqe.wr.rdma.rkey = card->rkey;
}

Connection *connection_open(Driver *driver, const Options *options, int socket)
{
    Connection *c = connection_new(driver, options);

    for (int i = 0; i < options->busy_qps + options->idle_qps; i++) {
        Card card = add_qp(c, options, i);

        bench_tell(socket, &card, sizeof(card));
        bench_hear(socket, &card, sizeof(card));
        connect_to(c, &card);
    }
    return c;
}

void connection_open_both(Driver *from, Driver *to, const Options *options,
                          Connection **sender, Connection **receiver)
{
    Card cards[2];

    *sender = connection_new(from, options);
    *receiver = connection_new(to, options);
    cards[0] = add_qp(*sender, options, 0);
    cards[1] = add_qp(*receiver, options, 0);
    connect_to(*sender, &cards[1]);
    connect_to(*receiver, &cards[0]);
}

/* Messages leave from the region's first half, and arrive in its second. */
static uint64_t offset_of(const Connection *c, uint64_t message, bool arriving)
{
    return (message % c->slots + (arriving ? c->slots : 0)) * c->size;
}

static uint8_t *pattern(const Connection *c)
{
    uint8_t *bytes = sim_alloc(c->end.node->sim, c->size);

    for (size_t i = 0; i < c->size; i++) {
        bytes[i] = 1 + i % 251;
    }
    return bytes;
}

void connection_fill(Connection *c)
{
    const uint8_t *bytes = pattern(c);

    for (uint32_t slot = 0; slot < c->slots; slot++) {
        mr_write(c->mr, offset_of(c, slot, false), bytes, c->size);
    }
}

void connection_check(Connection *c)
{
    const uint8_t *bytes = pattern(c);
    size_t number = c->slots > 1 ? sizeof(uint64_t) : 0;

    for (uint32_t slot = 0; slot < c->slots; slot++) {
        expect_bytes(c->mr, offset_of(c, slot, true) + number, bytes + number,
                     c->size - number);
    }
}

static Qp *qp_for(const Connection *c, uint64_t message)
{
    return c->qps->pdata[c->qps->len == 1 ? 0 : message % c->qps->len];
}

static struct ibv_sge for_verbs(PvrdmaSge sge)
{
    return (struct ibv_sge){ sge.addr, sge.length, sge.lkey };
}

static void offer(Connection *c, uint64_t message)
{
    PvrdmaSge sge = mr_sge(c->mr, offset_of(c, message, true), c->size);

    if (c->qp) {
        struct ibv_sge entry = for_verbs(sge);
        struct ibv_recv_wr *bad, wr = { message, NULL, &entry, 1 };

        g_assert_false(ibv_post_recv(c->qp, &wr, &bad));
    } else {
        qp_post_recv(qp_for(c, message), message, 1, &sge);
    }
}

void connection_offer_receives(Connection *c)
{
    for (uint64_t i = 0; i < (uint64_t)DEPTH * c->qps->len; i++) {
        offer(c, i);
    }
}

static void post_with_provider(Connection *c, struct ibv_sge sge)
{
    static __thread struct ibv_send_wr wr = { .num_sge = 1,
                                              .opcode = IBV_WR_SEND };
    struct ibv_send_wr *bad;

    wr.wr_id = c->wqe.wr_id;
    wr.sg_list = &sge;
    wr.send_flags = c->wqe.send_flags ? IBV_SEND_SIGNALED : 0;
    g_assert_false(ibv_post_send(c->qp, &wr, &bad));
    wr.sg_list = NULL;
}

bool connection_post(Connection *c, bool last)
{
    bool read = c->wqe.opcode == PVRDMA_WQE_RDMA_READ;
    uint64_t message = c->posted;
    PvrdmaSge sge = mr_sge(c->mr, offset_of(c, message, read), c->size);

    if (c->posted - c->completed >= c->window) {
        return false;
    }
    if (c->slots > 1 && !read) {
        mr_write(c->mr, offset_of(c, message, false), &message,
                 sizeof(message));
    }
    c->wqe.wr_id = ++c->posted;
    c->wqe.send_flags =
        last || c->posted % c->signal_every == 0 ? SIGNALLED : 0;
    c->wqe.wr.rdma.remote_addr = c->remote_iova + offset_of(c, message, !read);
    if (c->qp) {
        post_with_provider(c, for_verbs(sge));
    } else {
        qp_post_send(qp_for(c, message), c->wqe, &sge);
    }
    return true;
}

static bool poll_once(Connection *c, bool sends, PvrdmaCqe *cqe)
{
    struct ibv_wc wc;

    if (!c->qp) {
        if (!cq_poll(sends ? c->end.send_cq : c->end.recv_cq, cqe)) {
            return false;
        }
    } else if (ibv_poll_cq(sends ? c->qp->send_cq : c->qp->recv_cq, 1, &wc)) {
        cqe->wr_id = wc.wr_id;
        cqe->status = wc.status;
        cqe->byte_len = wc.byte_len;
    } else {
        return false;
    }
    g_assert_cmpuint(cqe->status, ==, PVRDMA_STATUS_SUCCESS);
    return true;
}

bool connection_reap(Connection *c)
{
    PvrdmaCqe cqe;

    if (!poll_once(c, true, &cqe)) {
        return false;
    }
    c->completed = MAX(c->completed, cqe.wr_id);
    return true;
}

bool connection_receive(Connection *c)
{
    uint64_t number;
    PvrdmaCqe cqe;

    if (!poll_once(c, false, &cqe)) {
        return false;
    }
    g_assert_cmpuint(cqe.byte_len, ==, c->size);
    if (c->slots > 1) {
        mr_read(c->mr, offset_of(c, cqe.wr_id, true), &number, sizeof(number));
        g_assert_cmpuint(number, ==, cqe.wr_id);
    }
    c->received++;
    offer(c, cqe.wr_id + (uint64_t)DEPTH * c->qps->len);
    return true;
}
