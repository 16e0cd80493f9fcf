/*
 * every-verb CHECK[,CHECK...] [SERVER]: moves data by the verbs that the stock
 * provider lacks, and checks it. The server is the target. The checks repeat
 * while the client has a file /tmp/again.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "meet.h"

#define BYTES 20000
#define INLINE_BYTES 512
#define GRH_BYTES 40
#define QKEY 0x1234
#define IPV6_GID 2
#define IMMEDIATE 0x01020304

static struct ibv_pd *pd;
static struct ibv_cq_ex *cq;
static struct ibv_qp *qp;
static struct ibv_qp_ex *builder;
static struct ibv_mr *mr;
static uint8_t memory[2 * BYTES] __attribute__((aligned(4096)));
static Card peer;
static bool is_target;
static int channel;

static bool is_soft_roce(void)
{
    return !strncmp(ibv_get_device_name(pd->context->device), "rxe", 3);
}

static void step(void)
{
    exchange(channel, (Card){ 0 });
}

static void share(uint64_t start, uint32_t rkey)
{
    peer = exchange(channel, (Card){ address_of(qp), start, rkey });
}

static void fill(uint8_t *bytes, size_t length, uint32_t seed)
{
    for (size_t i = 0; i < length; i++) {
        bytes[i] = (seed = seed * 1103515245 + 12345) >> 16;
    }
}

static bool holds(const uint8_t *bytes, size_t length, uint32_t seed)
{
    static uint8_t expected[BYTES];

    fill(expected, length, seed);
    return !memcmp(bytes, expected, length);
}

static struct ibv_wc expect(enum ibv_wc_status status,
                            enum ibv_wc_opcode opcode)
{
    struct ibv_wc wc = { 0 };
    time_t deadline = time(NULL) + 60;

    while (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 })) {
        check(time(NULL) < deadline, "waiting for a completion");
        usleep(100);
    }
    if (cq->status != status) {
        check(false, ibv_wc_status_str(cq->status));
    }
    if (!status) {
        EXPECT(ibv_wc_read_opcode(cq) == opcode);
        EXPECT(ibv_wc_read_qp_num(cq) == qp->qp_num);
        wc.byte_len = ibv_wc_read_byte_len(cq);
        wc.wc_flags = ibv_wc_read_wc_flags(cq);
        wc.imm_data = ibv_wc_read_imm_data(cq);
    }
    wc.wr_id = cq->wr_id;
    ibv_end_poll(cq);
    return wc;
}

static void begin(enum ibv_qp_type type, uint64_t operations)
{
    struct ibv_qp_init_attr_ex init = {
        .send_cq = ibv_cq_ex_to_cq(cq),
        .recv_cq = ibv_cq_ex_to_cq(cq),
        .cap = { 8, 8, 2, 2, INLINE_BYTES },
        .qp_type = type,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = pd,
        .send_ops_flags = IBV_QP_EX_WITH_SEND | operations,
    };

    EXPECT(qp = ibv_create_qp_ex(pd->context, &init));
    EXPECT(builder = ibv_qp_to_qp_ex(qp));
    builder->wr_flags = IBV_SEND_SIGNALED;
    memset(memory, 0, sizeof(memory));
    share((uintptr_t)memory, mr->rkey);
    if (type != IBV_QPT_UD) {
        connect_qp(qp, peer.address, 18);
    } else {
        struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
                                    .port_num = 1,
                                    .qkey = QKEY };

        EXPECT(!ibv_modify_qp(qp, &attr,
                              IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                                  IBV_QP_QKEY));
        attr.qp_state = IBV_QPS_RTR;
        EXPECT(!ibv_modify_qp(qp, &attr, IBV_QP_STATE));
        attr.qp_state = IBV_QPS_RTS;
        EXPECT(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
    }
    step();
}

static void offer(size_t offset)
{
    struct ibv_sge sge = { (uintptr_t)memory + offset, BYTES, mr->lkey };
    struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

    EXPECT(!ibv_post_recv(qp, &wr, &bad));
}

static void set_memory(size_t offset, size_t length)
{
    ibv_wr_set_sge(builder, mr->lkey, (uintptr_t)memory + offset, length);
}

static void transfer(bool write, uint64_t offset, size_t length,
                     enum ibv_wc_status status)
{
    ibv_wr_start(builder);
    (write ? ibv_wr_rdma_write : ibv_wr_rdma_read)(builder, peer.rkey,
                                                   peer.start + offset);
    set_memory(0, length);
    EXPECT(!ibv_wr_complete(builder));
    expect(status, write ? IBV_WC_RDMA_WRITE : IBV_WC_RDMA_READ);
}

/* The client reads the target's place, and then writes it. */
static void swap_at(uint8_t *place, uint64_t offset, size_t length)
{
    if (is_target) {
        fill(place, length, 1);
    }
    step();
    if (!is_target) {
        transfer(false, offset, length, 0);
        EXPECT(holds(memory, length, 1));
        fill(memory, length, 2);
        transfer(true, offset, length, 0);
    }
    step();
    EXPECT(!is_target || holds(place, length, 2));
}

static void expect_refusal(uint64_t offset)
{
    step();
    if (!is_target) {
        transfer(false, offset, 1, IBV_WC_REM_ACCESS_ERR);
    }
}

#define ONE_SIDED (IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ)

static void builders(void)
{
    begin(IBV_QPT_RC, ONE_SIDED | IBV_QP_EX_WITH_SEND_WITH_IMM |
                          IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD);
    offer(BYTES);
    swap_at(memory + 8, 8, 9000);
    if (is_target) {
        struct ibv_wc wc = expect(0, IBV_WC_RECV);

        EXPECT(wc.byte_len == 3000 && wc.imm_data == IMMEDIATE &&
               holds(memory + BYTES, 3000, 2));
        EXPECT(*(uint64_t *)memory == 5);
        return;
    }
    ibv_wr_start(builder);
    ibv_wr_atomic_fetch_add(builder, peer.rkey, peer.start, 100);
    set_memory(BYTES, 8);
    ibv_wr_abort(builder);
    ibv_wr_start(builder);
    builder->wr_id = 1;
    ibv_wr_atomic_fetch_add(builder, peer.rkey, peer.start, 5);
    set_memory(BYTES, 8);
    builder->wr_id = 2;
    ibv_wr_send_imm(builder, IMMEDIATE);
    /* Soft-RoCE's provider takes every SGE to be as long as the first. */
    ibv_wr_set_sge_list(
        builder, 2,
        (struct ibv_sge[]){ { (uintptr_t)memory, 1500, mr->lkey },
                            { (uintptr_t)memory + 1500, 1500, mr->lkey } });
    EXPECT(!ibv_wr_complete(builder));
    EXPECT(expect(0, IBV_WC_FETCH_ADD).wr_id == 1);
    EXPECT(expect(0, IBV_WC_SEND).wr_id == 2);
}

/*
 * No receive is posted yet, so both requests go again after their buffer has
 * changed.
 */
static void inline_data(void)
{
    uint8_t unregistered[INLINE_BYTES];

    begin(IBV_QPT_RC, 0);
    if (!is_target) {
        fill(unregistered, INLINE_BYTES, 3);
        post_send(qp,
                  (struct ibv_sge){ (uintptr_t)unregistered, INLINE_BYTES, 0 },
                  (struct ibv_send_wr){ .opcode = IBV_WR_SEND,
                                        .send_flags = IBV_SEND_INLINE });
        fill(unregistered, INLINE_BYTES, 4);
        ibv_wr_start(builder);
        builder->wr_flags |= IBV_SEND_INLINE;
        ibv_wr_send(builder);
        if (is_soft_roce()) {
            /* Its provider repeats a list's first buffer. */
            ibv_wr_set_inline_data(builder, unregistered, 307);
        } else {
            ibv_wr_set_inline_data_list(
                builder, 2,
                (struct ibv_data_buf[]){ { unregistered, 7 },
                                         { unregistered + 7, 300 } });
        }
        EXPECT(!ibv_wr_complete(builder));
        fill(unregistered, INLINE_BYTES, 5);
    }
    step();
    if (is_target) {
        offer(0);
        offer(BYTES);
        EXPECT(expect(0, IBV_WC_RECV).byte_len == INLINE_BYTES &&
               holds(memory, INLINE_BYTES, 3));
        EXPECT(expect(0, IBV_WC_RECV).byte_len == 307 &&
               holds(memory + BYTES, 307, 4));
    } else {
        expect(0, IBV_WC_SEND);
    }
}

static void use_iova(size_t offset, uint64_t iova, int flags)
{
    struct ibv_mr *moved;

    begin(IBV_QPT_RC, ONE_SIDED);
    EXPECT(moved = ibv_reg_mr_iova2(pd, memory + offset, BYTES, iova,
                                    ACCESS | flags));
    share(iova, moved->rkey);
    swap_at(memory + offset + 5000, 5000, 9000);
    expect_refusal(BYTES);
    step();
    EXPECT(!ibv_dereg_mr(moved));
}

static void iova(void)
{
    use_iova(100, 0xabcd00000000 + 100, 0);
}

static void zero_based(void)
{
    use_iova(4096, 0, IBV_ACCESS_ZERO_BASED);
}

/* The client goes on with the key that it had. */
static void rereg(void)
{
    struct ibv_mr *moving;

    begin(IBV_QPT_RC, ONE_SIDED);
    EXPECT(moving = ibv_reg_mr(pd, memory, 100, IBV_ACCESS_LOCAL_WRITE));
    EXPECT(!is_target || !ibv_rereg_mr(moving,
                                       IBV_REREG_MR_CHANGE_TRANSLATION |
                                           IBV_REREG_MR_CHANGE_ACCESS,
                                       NULL, memory + BYTES, BYTES, ACCESS));
    share((uintptr_t)memory + BYTES, moving->rkey);
    swap_at(memory + BYTES + 1, 1, 9000);
    expect_refusal(-BYTES);
    step();
    EXPECT(!ibv_dereg_mr(moving));
}

/*
 * The target's region repeats one file, of a size that no wrong offset would
 * match.
 */
static void large(void)
{
    const size_t gibibyte = 1 << 30, period = (64 << 20) + 4096,
                 length = is_target ? 17 * period : period;
    uint8_t *start = mmap(NULL, length, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int file = memfd_create("region", 0);
    struct ibv_mr *whole;

    begin(IBV_QPT_RC, ONE_SIDED);
    EXPECT(start != MAP_FAILED && !ftruncate(file, period));
    for (size_t at = 0; at < length; at += period) {
        EXPECT(mmap(start + at, period, PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_FIXED | MAP_POPULATE, file,
                    0) != MAP_FAILED);
    }
    EXPECT(whole =
               ibv_reg_mr(pd, start + 8, is_target ? length - 8 : 8, ACCESS));
    share((uintptr_t)start, whole->rkey);
    swap_at(start + (is_target ? gibibyte - 5000 : 0), gibibyte - 5000, 9000);
    expect_refusal(17 * period);
    step();
    EXPECT(!ibv_dereg_mr(whole) && !munmap(start, length) && !close(file));
}

static void uc(void)
{
    struct ibv_wc wc;

    begin(IBV_QPT_UC, IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM);
    offer(BYTES);
    offer(BYTES);
    step();
    if (is_target) {
        EXPECT(expect(0, IBV_WC_RECV).byte_len == 9000 &&
               holds(memory + BYTES, 9000, 6));
        wc = expect(0, IBV_WC_RECV_RDMA_WITH_IMM);
        EXPECT(wc.imm_data == IMMEDIATE && holds(memory, 10000, 6));
        return;
    }
    fill(memory, BYTES, 6);
    ibv_wr_start(builder);
    ibv_wr_send(builder);
    set_memory(0, 9000);
    ibv_wr_rdma_write_imm(builder, peer.rkey, peer.start, IMMEDIATE);
    set_memory(0, 10000);
    EXPECT(!ibv_wr_complete(builder));
    expect(0, IBV_WC_SEND);
    expect(0, IBV_WC_RDMA_WRITE);
}

static void send_datagram(const union ibv_gid *gid, int source, uint32_t qpn)
{
    struct ibv_ah_attr attr = { .grh = { *gid, .sgid_index = source,
                                         .hop_limit = 64 },
                                .is_global = 1,
                                .port_num = 1 };
    struct ibv_ah *ah;

    if (is_target) {
        offer(0);
        step();
        EXPECT(expect(0, IBV_WC_RECV).byte_len == GRH_BYTES + 1000 &&
               holds(memory + GRH_BYTES, 1000, 7));
        return;
    }
    EXPECT(ah = ibv_create_ah(pd, &attr));
    fill(memory, 1000, 7);
    step();
    ibv_wr_start(builder);
    ibv_wr_send(builder);
    ibv_wr_set_ud_addr(builder, ah, qpn, QKEY);
    set_memory(0, 1000);
    EXPECT(!ibv_wr_complete(builder));
    expect(0, IBV_WC_SEND);
    EXPECT(!ibv_destroy_ah(ah));
}

static void ipv6(void)
{
    Card own = { 0 }, other;

    begin(IBV_QPT_UD, 0);
    EXPECT(!ibv_query_gid(pd->context, 1, IPV6_GID, &own.address.gid) &&
           own.address.gid.raw[0] == 0x20);
    other = exchange(channel, own);
    send_datagram(&other.address.gid, IPV6_GID, peer.address.qpn);
}

/* Soft-RoCE gets a group's packets only once the IP stack has joined it. */
static void multicast(void)
{
    const union ibv_gid group = { { [10] = 0xff, 0xff, 239, 1, 2, 3 } };
    struct ip_mreqn request = { .imr_ifindex = 2 };
    int udp = socket(AF_INET, SOCK_DGRAM, 0);

    memcpy(&request.imr_multiaddr, group.raw + 12,
           sizeof(request.imr_multiaddr));
    EXPECT(!setsockopt(udp, IPPROTO_IP, IP_ADD_MEMBERSHIP, &request,
                       sizeof(request)));
    begin(IBV_QPT_UD, 0);
    EXPECT(!is_target || !ibv_attach_mcast(qp, &group, 0));
    send_datagram(&group, GID_INDEX, 0xffffff);
    EXPECT(!is_target ||
           (ibv_destroy_qp(qp) == EBUSY && !ibv_detach_mcast(qp, &group, 0)));
    close(udp);
}

static uint32_t bind_window(struct ibv_mw *window, uint32_t previous)
{
    struct ibv_mw_bind bind = {
        .send_flags = IBV_SEND_SIGNALED,
        .bind_info = { mr, (uintptr_t)memory + 3000, 9000,
                       IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE }
    };

    if (window->type == IBV_MW_TYPE_1) {
        EXPECT(!ibv_bind_mw(qp, window, &bind));
    } else {
        ibv_wr_start(builder);
        ibv_wr_bind_mw(builder, window, ibv_inc_rkey(previous),
                       &bind.bind_info);
        EXPECT(!ibv_wr_complete(builder));
    }
    expect(0, IBV_WC_BIND_MW);
    return window->type == IBV_MW_TYPE_1 ? window->rkey :
                                           ibv_inc_rkey(previous);
}

/* Returns the window, which the client has used. */
static struct ibv_mw *use_window(enum ibv_mw_type type, uint32_t *key)
{
    struct ibv_mw *window;

    begin(IBV_QPT_RC, ONE_SIDED | IBV_QP_EX_WITH_BIND_MW |
                          IBV_QP_EX_WITH_LOCAL_INV |
                          IBV_QP_EX_WITH_SEND_WITH_INV);
    EXPECT(window = ibv_alloc_mw(pd, type));
    *key = bind_window(window, window->rkey);
    share((uintptr_t)memory + 3000, *key);
    swap_at(memory + 3000, 0, 9000);
    return window;
}

static void end_window(struct ibv_mw *window, uint64_t refused_offset)
{
    expect_refusal(refused_offset);
    step();
    EXPECT(!ibv_dealloc_mw(window));
}

static void window_1(void)
{
    uint32_t key;

    /* Soft-RoCE checks only the region's bounds, so this is past those too. */
    end_window(use_window(IBV_MW_TYPE_1, &key), sizeof(memory));
}

static void local_inv(void)
{
    uint32_t key;
    struct ibv_mw *window = use_window(IBV_MW_TYPE_2, &key);

    ibv_wr_start(builder);
    ibv_wr_local_inv(builder, key);
    EXPECT(!ibv_wr_complete(builder));
    expect(0, IBV_WC_LOCAL_INV);
    end_window(window, 0);
}

static void send_with_inv(void)
{
    uint32_t key;
    struct ibv_mw *window = use_window(IBV_MW_TYPE_2, &key);

    if (is_target) {
        offer(BYTES);
        /* Soft-RoCE passes on the kernel's flag, which is another. */
        EXPECT(expect(0, IBV_WC_RECV).invalidated_rkey == key &&
               holds(memory + BYTES, 100, 2));
    } else {
        ibv_wr_start(builder);
        ibv_wr_send_inv(builder, peer.rkey);
        set_memory(0, 100);
        EXPECT(!ibv_wr_complete(builder));
        expect(0, IBV_WC_SEND);
    }
    end_window(window, 0);
}

static const struct {
    const char *name;
    void (*run)(void);
} checks[] = {
    { "builders", builders },
    { "inline", inline_data },
    { "iova", iova },
    { "zero-based", zero_based },
    { "rereg", rereg },
    { "large", large },
    { "uc", uc },
    { "ipv6", ipv6 },
    { "multicast", multicast },
    { "window-1", window_1 },
    { "local-inv", local_inv },
    { "send-with-inv", send_with_inv },
};

int main(int argc, char **argv)
{
    struct ibv_cq_init_attr_ex attr = { .cqe = 16,
                                        .wc_flags = IBV_WC_EX_WITH_BYTE_LEN |
                                                    IBV_WC_EX_WITH_IMM |
                                                    IBV_WC_EX_WITH_QP_NUM };
    bool again;

    check(argc > 1, "usage");
    setlinebuf(stdout);
    pd = open_device();
    EXPECT(cq = ibv_create_cq_ex(pd->context, &attr));
    EXPECT(mr = ibv_reg_mr(pd, memory, sizeof(memory),
                           ACCESS | IBV_ACCESS_MW_BIND));
    is_target = !argv[2];
    channel = meet(argv[2]);
    do {
        for (size_t i = 0; i < sizeof(checks) / sizeof(*checks); i++) {
            if (strstr(argv[1], checks[i].name)) {
                checks[i].run();
                step();
                EXPECT(!ibv_destroy_qp(qp));
                /* Soft-RoCE keeps a destroyed QP's flushed receives. */
                while (ibv_poll_cq(ibv_cq_ex_to_cq(cq), 1,
                                   &(struct ibv_wc){ 0 })) {
                }
                printf("%s passed\n", checks[i].name);
            }
        }
        again = !is_target && !access("/tmp/again", F_OK);
        again |= exchange(channel, (Card){ .rkey = again }).rkey;
    } while (again);
    return 0;
}
