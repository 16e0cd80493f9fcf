/*
 * What the tests share: two connected QPs, and assertions about them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FIXTURE_H
#define FIXTURE_H

#include "hw/rdma/roce/roce_wire.h"
#include "tests/driver/driver.h"

/* Where a test runs. Each target but the netdev puts its name in the path. */
enum {
    ON_NETDEV = 1,
    ON_RINGS = 2, /* the same-host link */
    ON_RXE = 4, /* real Soft-RoCE, through libibverbs */
    ON_MLX5 = 8, /* these three are profiles of the strict adapter */
    ON_BNXT_RE = 16,
    ON_IRDMA = 32,
    ON_SHM = 64, /* the same-host link again, end to end and copying once */
    ON_HARDWARE = 128, /* whatever else pvrdma-check is given */
    ON_SOFT = ON_NETDEV | ON_RINGS,
    ON_MODELS = ON_MLX5 | ON_BNXT_RE | ON_IRDMA,
    ON_VERBS = ON_RXE | ON_MODELS | ON_HARDWARE,
    ON_ALL = ON_SOFT | ON_SHM | ON_VERBS,

    /* Each of these leaves out the targets that lack something. */
    NEEDS_SRQS = 1 << 8,
    NEEDS_ATOMICS = 1 << 9,
    NEEDS_FAST_REG = 1 << 10,
    NEEDS_UC = 1 << 11,
    NEEDS_IPV4 = 1 << 12,
    NEEDS_IPV6 = 1 << 13,
    /*
     * The lab's own addresses or settings, or a network where the host may ask
     * for a stranger. pvrdma-check runs all other tests on operators' hosts.
     */
    NEEDS_LAB = 1 << 14,
    WITH_SRQS = ON_ALL | NEEDS_SRQS,
    WITH_ATOMICS = ON_ALL | NEEDS_ATOMICS,
    WITH_FAST_REG = ON_ALL | NEEDS_FAST_REG,
    WITH_BOTH_FAMILIES = ON_ALL | NEEDS_IPV4 | NEEDS_IPV6,
};

typedef struct TestTarget {
    const char *prefix;
    int where;
    const char *adapter;
    void (*clean_up)(void);
} TestTarget;

/* The last has no prefix. */
extern const TestTarget fixture_targets[];

/* Defines the test /TEST_GROUP/name, to run there. */
#define TEST_ON(where, name) \
    static void test_##name(void); \
    __attribute__((constructor)) static void add_##name(void) \
    { \
        fixture_add_test("/" TEST_GROUP "/" #name, test_##name, where); \
    } \
    static void test_##name(void)

#define TEST(name) TEST_ON(ON_SOFT, name)
#define NETDEV_TEST(name) TEST_ON(ON_NETDEV, name)
#define RINGS_TEST(name) TEST_ON(ON_RINGS, name)
#define SHM_TEST(name) TEST_ON(ON_SHM, name)
#define VERBS_TEST(name) TEST_ON(ON_VERBS, name)
/* What a guest may expect of any backend. */
#define CONFORMANCE(name) TEST_ON(ON_ALL, name)

typedef struct Test {
    const char *path;
    GTestFunc run;
    int where;
} Test;

/* The last has no path. */
extern Test fixture_tests[];

void fixture_add_test(const char *path, GTestFunc test, int where);
/* For the pairs that are made from now on. */
void fixture_choose(int where, const char *adapter);
/* The same, for an adapter that does not meet those needs. */
void fixture_choose_adapter(int where, int unmet_needs, SimAdapter adapter);
bool running(int where);

/* Where the specification lets the backends differ. */
#define SOFT_OR_VERBS(soft, verbs) (running(ON_VERBS) ? (verbs) : (soft))
/* Where Soft-RoCE strays from it. */
#define SPEC_OR_RXE(spec, rxe) (running(ON_RXE) ? (rxe) : (spec))

#define PATIENCE_NS (SOFT_OR_VERBS(60000, 20000) * SIM_MS)
#define END_BYTES 65536
#define END_DEPTH 256
#define END_INLINE 432
#define SIGNALLED PVRDMA_WQE_FLAG_SIGNALED
#define LIBIBVERBS_SEND_WITH_INV 9
/* The default ACK timeout, code 14. */
#define TIMEOUT_NS (4096LL << 14)

#define RC_INIT_MASK \
    (PVRDMA_MASK_STATE | PVRDMA_MASK_PKEY_INDEX | PVRDMA_MASK_PORT | \
     PVRDMA_MASK_ACCESS_FLAGS)
#define RC_RTR_MASK \
    (PVRDMA_MASK_STATE | PVRDMA_MASK_AV | PVRDMA_MASK_PATH_MTU | \
     PVRDMA_MASK_DEST_QPN | PVRDMA_MASK_RQ_PSN | \
     PVRDMA_MASK_MAX_DEST_RD_ATOMIC | PVRDMA_MASK_MIN_RNR_TIMER)
#define RC_RTS_MASK \
    (PVRDMA_MASK_STATE | PVRDMA_MASK_SQ_PSN | PVRDMA_MASK_TIMEOUT | \
     PVRDMA_MASK_RETRY_CNT | PVRDMA_MASK_RNR_RETRY | \
     PVRDMA_MASK_MAX_QP_RD_ATOMIC)

/* A zero leaves the default. */
typedef struct Setup {
    uint32_t seed;
    uint32_t driver_version;
    Driver **drivers; /* two, in place of a new simulation */
    const PvrdmaConfig *config;
    const char *fabric; /* a directory, for real threads */
    uint8_t type;
    uint32_t mtu;
    uint32_t psn;
    uint32_t depth;
    uint32_t cq_depth;
    uint32_t max_sge;
    uint32_t mr_bytes;
    int gid;
    bool loopback;
    bool kernel;
    bool
        extended; /* with END_INLINE bytes in a WQE, and a region for windows */
    bool unreliable; /* with that: UC in place of RC */
    bool srq;
    bool signal_all;
    bool unconnected;
} Setup;

typedef struct End {
    SimNode *node;
    Driver *driver;
    Owner owner;
    Queue *send_cq;
    Queue *recv_cq;
    Qp *qp;
    Mr *mr; /* by default END_BYTES, with all rights */
    PvrdmaQpAttr attr; /* what end_connect uses */
} End;

typedef struct Pair {
    Sim *sim;
    Setup setup;
    End a;
    End b;
} Pair;

/* The steps of pair_new. They take a set-up with no defaults left. */
void end_init(End *end, Driver *driver, const Setup *setup);
void end_new_qp(End *end, const Setup *setup, Queue *srq);
void end_aim(End *end, const End *peer, const Setup *setup);
/* The port's, in bytes. */
uint32_t active_mtu(Driver *driver);

Pair *pair_new(Setup setup);
void pair_free(Pair *pair);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pair, pair_free)
/* Connects through attr, which a test may have changed. */
void pair_connect(Pair *pair);
/* Takes the QP from RESET to a state. */
void end_connect(End *end, uint8_t type, uint32_t state);
/* Another connection, which shares the first's CQs and memory. */
Pair *pair_branch(Pair *pair);

/* A signalled request with one SGE, aimed at the start of the peer's region. */
PvrdmaSendWqe wqe_to(const End *peer, uint32_t opcode);
PvrdmaSendWqe datagram_to(const End *peer, int gid);
/* These use the start of the end's own region. */
void post(End *end, PvrdmaSendWqe wqe, uint32_t length);
void post_recv(End *end, uint64_t id, uint32_t length);

/* Gives the guest the address 192.0.2.host, at that index. */
void bind_ipv4(End *end, uint32_t index, uint8_t host);

typedef enum Creation {
    CREATE_PD,
    CREATE_MR,
    CREATE_CQ,
    CREATE_SRQ,
    CREATE_QP,
    CREATION_COUNT,
} Creation;

/* A good request, whose rings and regions each have several pages. */
PvrdmaRequest creation(const End *end, Creation kind);
/*
 * For another object in the same pages. With the same directory it would
 * replace the first.
 */
PvrdmaRequest with_new_directory(SimNode *node, PvrdmaRequest request);

/* The kernel's regions. NFS puts its own number in an address's upper half. */
#define FAST_IOVA 0xabcdef0100000123ULL
#define FAST_BYTES 10000
uint32_t dma_key(End *end);
/* An unregistered region, with a key byte of the guest's choice. */
Mr fast_mr(End *end);
PvrdmaSendWqe registration(const Mr *mr);

void fill_random(Sim *sim, void *data, size_t len);
/* Gives the end's region random contents, and returns a copy. */
uint8_t *end_randomise(End *end);
void expect_bytes(Mr *mr, uint64_t offset, const void *data, size_t len);

/* Runs the simulation until a completion comes. */
PvrdmaCqe expect_cqe(Queue *cq, uint32_t status);
void expect_no_cqe(Queue *cq);
void expect_event(Driver *driver, uint32_t type, uint32_t handle);
void expect_no_event(Driver *driver);
/* The simulation is exact. Real threads get time to make it true. */
#define expect_soon(sim, condition) \
    do { \
        int64_t deadline_ = (sim)->now + PATIENCE_NS; \
\
        while ((sim)->world != &sim_simulated_world && !(condition) && \
               sim_step(sim, deadline_)) { \
        } \
        g_assert_true(condition); \
    } while (0)
void expect_state(const End *end, uint32_t state);
void expect_warning(const End *end, const char *text);
/* One of its latest failures has these words, as "what: cause". */
void expect_cause(const End *end, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* What all its QPs wait for, as one text that the caller frees. */
char *waits_of(const End *end);
/* Returns the rule's number. */
uint32_t add_rule(const End *end, const char *format, ...) G_GNUC_PRINTF(2, 3);
unsigned count_descriptors(void);
/* A new connection between the two can still READ. */
void expect_usable(Pair *p);
#define expect_stat(end, name, value) \
    g_assert_cmpuint(sim_stat((end)->node, name), ==, value)
#define PACKETS_SENT \
    (running(ON_RINGS | ON_SHM) ? "fabric_tx_packets" : "tx_packets")
/* A counter of the RoCEv2 transport, which an adapter does not move. */
#define expect_soft_stat(end, name, value) \
    expect_stat(end, name, SOFT_OR_VERBS(value, 0))

/* Playing the peer by hand, over a cut cable. */
#define FRAME_BYTES (ROCE_HEADROOM + 2 * RDMA_MAX_MTU)
/* A frame as `from` would send it to `to`, with a payload of 0xee bytes. */
size_t forge(const End *from, const End *to, RocePacket pkt, uint8_t *frame);
void inject(const End *from, const End *to, RocePacket pkt);
/* The next recorded packet, which must be of this kind and PSN. */
RocePacket expect_packet(Sim *sim, RoceKind kind, uint32_t psn);
void expect_silence(Sim *sim);

#endif
