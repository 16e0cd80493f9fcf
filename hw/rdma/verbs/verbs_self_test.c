/*
 * Trying the adapter before a guest relies on it.
 *
 * The test's region is registered as a guest's is, under an address that is not
 * its own. That address is a decoy page, which only the provider can change.
 *
 * Start-up and jobs call it without the device lock. It shares no object with
 * the guest.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_provider.h"

#define PAGE_BYTES 4096
#define QUEUE_DEPTH 4
#define TIMEOUT_US 1000000
#define POLL_INTERVAL_US 100
#define PATTERN 0x0123456789abcdefULL

/* The words of each page. */
enum {
    SOURCE,
    TARGET,
};

typedef struct SelfTest {
    /* A region's address and its memory need the same offset in a page. */
    uint64_t memory[PAGE_BYTES / sizeof(uint64_t)]
        __attribute__((aligned(PAGE_BYTES)));
    uint64_t decoy[PAGE_BYTES / sizeof(uint64_t)];
    const RdmaHostPort *port;
    struct ibv_pd *pd;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    struct ibv_mw *window;
} SelfTest;

static void self_test_clear(SelfTest *test)
{
    g_clear_pointer(&test->window, ibv_dealloc_mw);
    g_clear_pointer(&test->qp, ibv_destroy_qp);
    g_clear_pointer(&test->srq, ibv_destroy_srq);
    g_clear_pointer(&test->mr, ibv_dereg_mr);
    g_clear_pointer(&test->cq, ibv_destroy_cq);
    g_clear_pointer(&test->pd, ibv_dealloc_pd);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SelfTest, self_test_clear)

static bool begin(SelfTest *test, const RdmaHostPort *port)
{
    test->port = port;
    test->pd = ibv_alloc_pd(port->context);
    test->cq = ibv_create_cq(port->context, 2 * QUEUE_DEPTH, NULL, NULL, 0);
    return test->pd && test->cq;
}

static bool create_qp(SelfTest *test, enum ibv_qp_type type, uint32_t depth,
                      uint32_t sges)
{
    struct ibv_qp_init_attr init = {
        .send_cq = test->cq,
        .recv_cq = test->cq,
        .srq = test->srq,
        .cap = { depth, test->srq ? 0 : depth, sges, test->srq ? 0 : sges, 0 },
        .qp_type = type,
    };

    test->qp = rdma_verbs_provider_create_qp(rdma_verbs_provider(test->port),
                                             test->pd, init);
    return test->qp;
}

static bool port_is_up(const RdmaHostPort *port, enum ibv_mtu *mtu)
{
    struct ibv_port_attr attr = { 0 };
    int error = ibv_query_port(port->context, port->number, &attr);

    *mtu = attr.active_mtu;
    return !error && attr.state == IBV_PORT_ACTIVE;
}

/* IPv4 if there is any: Soft-RoCE cannot reach its own link-local address. */
static bool address_self(const RdmaHostPort *port, struct ibv_ah_attr *attr)
{
    RdmaHostGids table;
    int chosen = -1;

    rdma_host_port_read_gids(port, &table);
    for (int i = 0; i < RDMA_HOST_GIDS; i++) {
        if (rdma_gid_is_unicast(&table.gid[i])) {
            chosen = i;
            if (rdma_gid_is_ipv4(&table.gid[i])) {
                break;
            }
        }
    }
    if (chosen < 0) {
        return false;
    }
    *attr = (struct ibv_ah_attr){ .grh.sgid_index = chosen,
                                  .grh.hop_limit = 1,
                                  .is_global = true,
                                  .port_num = port->number };
    memcpy(&attr->grh.dgid, &table.gid[chosen], sizeof(attr->grh.dgid));
    return true;
}

static bool move(SelfTest *test, struct ibv_qp_attr attr,
                 enum ibv_qp_state state, int mask)
{
    attr.qp_state = state;
    return !ibv_modify_qp(test->qp, &attr, mask | IBV_QP_STATE);
}

static bool connect_to_self(SelfTest *test, int extra_access)
{
    int remote = IBV_ACCESS_REMOTE_READ |
                 (test->port->device.atomic_cap ? IBV_ACCESS_REMOTE_ATOMIC : 0);
    struct ibv_qp_attr attr = { .qp_access_flags = remote,
                                .port_num = test->port->number,
                                .max_rd_atomic = 1,
                                .max_dest_rd_atomic = 1 };

    if (!port_is_up(test->port, &attr.path_mtu) ||
        !address_self(test->port, &attr.ah_attr) ||
        !create_qp(test, IBV_QPT_RC, QUEUE_DEPTH, 1)) {
        return false;
    }
    attr.dest_qp_num = test->qp->qp_num;
    test->mr =
        (ibv_reg_mr_iova)(test->pd, test->memory, PAGE_BYTES,
                          (uintptr_t)test->decoy,
                          IBV_ACCESS_LOCAL_WRITE | remote | extra_access);
    return test->mr &&
           move(test, attr, IBV_QPS_INIT,
                IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) &&
           move(test, attr, IBV_QPS_RTR,
                IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) &&
           move(test, attr, IBV_QPS_RTS,
                IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                    IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

/* Posts the request, and waits for the completions. Returns an errno. */
static int execute(SelfTest *test, struct ibv_send_wr wr, int completions)
{
    int64_t deadline = g_get_monotonic_time() + TIMEOUT_US;
    struct ibv_send_wr *bad;
    struct ibv_wc wc;

    wr.send_flags = IBV_SEND_SIGNALED;
    if (ibv_post_send(test->qp, &wr, &bad)) {
        return EIO;
    }
    while (completions) {
        int count = ibv_poll_cq(test->cq, 1, &wc);

        if (count < 0 || (count && wc.status != IBV_WC_SUCCESS)) {
            return EIO;
        }
        if (!count && g_get_monotonic_time() > deadline) {
            return ETIMEDOUT;
        }
        g_usleep(count ? 0 : POLL_INTERVAL_US);
        completions -= count;
    }
    return 0;
}

static struct ibv_sge word(const SelfTest *test, int index)
{
    return (struct ibv_sge){ (uintptr_t)&test->decoy[index], sizeof(uint64_t),
                             test->mr->lkey };
}

static bool post_receive(SelfTest *test, struct ibv_sge *target)
{
    struct ibv_recv_wr *bad, wr = { .sg_list = target, .num_sge = 1 };

    return !(test->srq ? ibv_post_srq_recv(test->srq, &wr, &bad) :
                         ibv_post_recv(test->qp, &wr, &bad));
}

/* Brings the source word to the target word, and sees which page got it. */
static VerbsVerdict copy_word(SelfTest *test, enum ibv_wr_opcode opcode)
{
    struct ibv_sge source = word(test, SOURCE), target = word(test, TARGET);
    bool send = opcode == IBV_WR_SEND;
    struct ibv_send_wr wr = { .sg_list = send ? &source : &target,
                              .num_sge = 1,
                              .opcode = opcode };
    bool done;

    if (opcode == IBV_WR_RDMA_READ) {
        wr.wr.rdma.remote_addr = source.addr;
        wr.wr.rdma.rkey = test->mr->rkey;
    } else if (!send) {
        wr.wr.atomic.remote_addr = source.addr;
        wr.wr.atomic.rkey = test->mr->rkey;
    }
    test->memory[SOURCE] = PATTERN;
    test->memory[TARGET] = 0;
    done = (!send || post_receive(test, &target)) &&
           !execute(test, wr, send ? 2 : 1);
    if (test->decoy[TARGET]) {
        return VERBS_UNSAFE;
    }
    /* An atomic's result may be in either byte order. */
    return done && test->memory[TARGET] ? VERBS_SAFE : VERBS_INCONCLUSIVE;
}

static VerbsVerdict test_scatter_of_qp(const RdmaHostPort *port, bool with_srq)
{
    g_auto(SelfTest) test = { 0 };
    struct ibv_srq_init_attr init = { .attr = { QUEUE_DEPTH, 1, 0 } };
    VerbsVerdict verdict;

    if (!begin(&test, port)) {
        return VERBS_INCONCLUSIVE;
    }
    test.srq = with_srq ? ibv_create_srq(test.pd, &init) : NULL;
    if ((with_srq && !test.srq) || !connect_to_self(&test, 0)) {
        return VERBS_INCONCLUSIVE;
    }
    verdict = copy_word(&test, IBV_WR_SEND);
    if (verdict == VERBS_SAFE) {
        verdict = copy_word(&test, IBV_WR_RDMA_READ);
    }
    if (verdict == VERBS_SAFE && port->device.atomic_cap) {
        verdict = copy_word(&test, IBV_WR_ATOMIC_FETCH_AND_ADD);
    }
    return verdict;
}

VerbsVerdict rdma_verbs_test_scatter(const RdmaHostPort *port)
{
    VerbsVerdict verdict;
    enum ibv_mtu mtu;

    if (!port_is_up(port, &mtu)) {
        return VERBS_PORT_DOWN;
    }
    verdict = test_scatter_of_qp(port, false);
    return verdict == VERBS_SAFE && port->device.max_srq > 0 ?
               test_scatter_of_qp(port, true) :
               verdict;
}

bool rdma_verbs_test_windows(const RdmaHostPort *port)
{
    g_auto(SelfTest) test = { 0 };
    struct ibv_send_wr bind = { .opcode = IBV_WR_BIND_MW };
    struct ibv_send_wr invalidate = { .opcode = IBV_WR_LOCAL_INV };
    int error;

    if (begin(&test, port)) {
        test.window = ibv_alloc_mw(test.pd, IBV_MW_TYPE_2);
    }
    if (!test.window || !connect_to_self(&test, IBV_ACCESS_MW_BIND)) {
        return test.window;
    }
    bind.bind_mw.mw = test.window;
    bind.bind_mw.rkey = ibv_inc_rkey(test.window->rkey);
    bind.bind_mw.bind_info =
        (struct ibv_mw_bind_info){ test.mr, (uintptr_t)test.decoy, PAGE_BYTES,
                                   IBV_ACCESS_REMOTE_READ };
    invalidate.invalidate_rkey = bind.bind_mw.rkey;
    error = execute(&test, bind, 1) ?: execute(&test, invalidate, 1);
    return error != EIO;
}

bool rdma_verbs_test_uc(const RdmaHostPort *port)
{
    g_auto(SelfTest) test = { 0 };

    return begin(&test, port) && create_qp(&test, IBV_QPT_UC, QUEUE_DEPTH, 1);
}

uint32_t rdma_verbs_test_qp_depth(const RdmaHostPort *port, uint32_t depth,
                                  uint32_t sges)
{
    g_auto(SelfTest) test = { 0 };
    uint32_t possible = begin(&test, port) ? depth : 0;

    while (possible && !create_qp(&test, IBV_QPT_RC, possible, sges)) {
        possible /= 2;
    }
    /* If none can be made, the guest's first attempt will say why. */
    return possible ?: depth;
}
