/*
 * Several vCPUs and the engines at once, sharing the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <glib/gstdio.h>

#include "fixture.h"

#define TEST_GROUP "threads"
#define VCPUS 4
#define ROUNDS 300
#define HALF (END_BYTES / 2)

typedef struct Vcpu {
    End ends[2];
    GRand *rand;
    GThread *thread;
    int *running; /* atomic */
} Vcpu;

static PvrdmaCqe take_cqe(Queue *cq, bool polls)
{
    int64_t deadline = rdma_monotonic_ns() + PATIENCE_NS;
    PvrdmaCqe cqe;

    while (!(polls || ring_count(&cq->ring)) || !cq_poll(cq, &cqe)) {
        g_assert_cmpint(rdma_monotonic_ns(), <, deadline);
        g_thread_yield();
    }
    g_assert_cmpuint(cqe.status, ==, PVRDMA_STATUS_SUCCESS);
    return cqe;
}

/* Both ends send at once, and wait either by polling or for the engine. */
static void exchange(Vcpu *vcpu, uint8_t round)
{
    uint32_t length = g_rand_int_range(vcpu->rand, 1,
                                       g_rand_boolean(vcpu->rand) ? 200 : HALF);
    bool polls = g_rand_boolean(vcpu->rand);
    uint8_t data[HALF];

    for (uint32_t i = 0; i < length; i++) {
        data[i] = round + i % 251;
    }
    for (End *end = vcpu->ends; end < vcpu->ends + 2; end++) {
        PvrdmaSge into = mr_sge(end->mr, HALF, HALF);

        mr_write(end->mr, 0, data, length);
        qp_post_recv(end->qp, round, 1, &into);
        if (!polls) {
            cq_arm(end->recv_cq, PVRDMA_DOORBELL_CQ_ARM);
        }
    }
    for (int i = 0; i < 2; i++) {
        PvrdmaSendWqe empty = wqe_to(&vcpu->ends[!i], PVRDMA_WQE_RDMA_WRITE);

        /* With the extended provider, the SEND is then the tail of a stream. */
        empty.send_flags = 0;
        for (int left = round % 8 ? 0 : round % 50; left--;) {
            post(&vcpu->ends[i], empty, 0);
        }
        post(&vcpu->ends[i], wqe_to(&vcpu->ends[!i], PVRDMA_WQE_SEND), length);
    }
    for (End *end = vcpu->ends; end < vcpu->ends + 2; end++) {
        g_assert_cmpuint(take_cqe(end->recv_cq, polls).byte_len, ==, length);
        expect_bytes(end->mr, HALF, data, length);
        take_cqe(end->send_cq, polls);
    }
}

static void *run_vcpu(void *opaque)
{
    Vcpu *vcpu = opaque;

    for (int round = 0; round < ROUNDS; round++) {
        exchange(vcpu, round);
    }
    g_atomic_int_add(vcpu->running, -1);
    return NULL;
}

static void connect_vcpu(Vcpu *vcpu, Pair *p, bool loopback)
{
    end_init(&vcpu->ends[0], p->a.driver, &p->setup);
    end_init(&vcpu->ends[1], loopback ? p->a.driver : p->b.driver, &p->setup);
    for (int i = 0; i < 2; i++) {
        end_aim(&vcpu->ends[i], &vcpu->ends[!i], &p->setup);
        end_connect(&vcpu->ends[i], PVRDMA_TYPE_RC, PVRDMA_STATE_RTS);
    }
}

/* Half of them are in loopback. Commands come between all the while. */
static void run_vcpus(Pair *p)
{
    int running = VCPUS;
    Vcpu vcpus[VCPUS];

    for (int i = 0; i < VCPUS; i++) {
        vcpus[i] =
            (Vcpu){ .rand = g_rand_new_with_seed(i), .running = &running };
        p->setup.extended = i / 2;
        connect_vcpu(&vcpus[i], p, i % 2);
    }
    sim_give_ram(p->a.node);
    sim_give_ram(p->b.node);
    sim_share_lock(p->sim);
    for (int i = 0; i < VCPUS; i++) {
        vcpus[i].thread = g_thread_new("vcpu", run_vcpu, &vcpus[i]);
    }
    while (g_atomic_int_get(&running)) {
        g_usleep(1000);
        p->sim->host_ops.lock(p->a.node);
        g_assert_true(driver_destroy(p->a.driver, PVRDMA_COMMAND_DESTROY_MR,
                                     mr_new(p->a.owner, 1, 0, 0)->handle));
        p->sim->host_ops.unlock(p->a.node);
    }
    for (int i = 0; i < VCPUS; i++) {
        g_thread_join(vcpus[i].thread);
        g_rand_free(vcpus[i].rand);
    }
    sim_unshare_lock(p->sim);
    expect_stat(&p->a, "rx_drop_out_of_sequence", 0);
    expect_stat(&p->b, "rx_drop_out_of_sequence", 0);
}

static void run_on_fabric(void)
{
    g_autofree char *directory = g_dir_make_tmp("fabric-XXXXXX", NULL);
    Pair *p = pair_new((Setup){ .fabric = directory, .max_sge = 1 });

    expect_soon(p->sim, sim_stat(p->a.node, "fabric_joins") &&
                            sim_stat(p->b.node, "fabric_joins"));
    run_vcpus(p);
    expect_stat(&p->a, "tx_packets", 0);
    pair_free(p);
    g_assert_no_errno(g_rmdir(directory));
}

TEST_ON(ON_NETDEV | ON_SHM, on_the_same_host_link)
{
    run_on_fabric();
}

NETDEV_TEST(with_polled_doorbells)
{
    sim_properties.polled_doorbells = true;
    run_on_fabric();
}

NETDEV_TEST(on_an_attached_socket)
{
    int ends[2];
    Pair *p;

    sim_properties.engine = true;
    p = pair_new((Setup){ 0 });
    sim_attach_sockets(p->sim, (RdmaSocketConfig){ .kind = RDMA_SOCKET_STREAM },
                       ends);
    run_vcpus(p);
    sim_detach_sockets(p->sim, ends);
    pair_free(p);
}

#define BURST 16

/* One thread plays both, by changing the index that the device knows it by. */
NETDEV_TEST(steady_traffic_allocates_nothing_if_another_thread_completes)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    const RdmaDevice *dev = sim_device(p->a.node);
    const uint8_t *sent = end_randomise(&p->a);
    unsigned own_index = rdma_thread_index;
    uint64_t freed = 0;

    for (int round = 0; round < 600; round++) {
        freed = round == 300 ? dev->threads[2].freed_bytes : freed;
        rdma_thread_index = 1;
        for (int i = 0; i < BURST; i++) {
            post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 64);
        }
        rdma_thread_index = 2;
        for (int i = 0; i < BURST; i++) {
            expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
        }
    }
    rdma_thread_index = own_index;
    g_assert_cmpuint(dev->threads[2].freed_bytes, ==, freed);
    expect_bytes(p->b.mr, 0, sent, 64);
}
