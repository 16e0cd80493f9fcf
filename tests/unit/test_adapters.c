/*
 * What real adapters do and Soft-RoCE does not, on the strict adapter.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"
#include "hw/rdma/verbs/verbs_backend.h"
#include "tests/adapter/strict.h"

#define TEST_GROUP "adapters"
#define SMALL_BYTES 8

TEST_ON(ON_MLX5, provider_that_must_scatter_is_refused)
{
    static const char *const names[] = { "hns", "mlx5_that_ignores_the_flag",
                                         "unknown_that_scatters" };

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *name = g_strdup(names[i]);
        g_autofree char *error = NULL;

        g_assert_null(rdma_verbs_new(&(RdmaVerbsConfig){ .device = name,
                                                         .port = 1,
                                                         .trusts_guest = true },
                                     &error));
        g_assert_nonnull(strstr(error, "write into QEMU"));
    }
}

static bool can_create_qp(End *end)
{
    return driver_try(end->driver, creation(end, CREATE_QP), NULL);
}

/* A process that has all that it needs to create a QP. */
static End end_on(Sim *sim)
{
    End end = { .node = sim->nodes };

    end.driver = driver_probe(end.node, PVRDMA_ABI_VERSION);
    end.owner = owner_process(end.driver);
    end.send_cq = end.recv_cq = cq_new(end.owner, 1);
    return end;
}

/* Nothing can be proved on a port that is down. */
TEST_ON(ON_MLX5, no_qp_before_the_proof)
{
    static const char *const names[] = { "mlx5", "unknown",
                                         "mlx5_that_ignores_the_flag",
                                         "unknown_that_scatters" };

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        End end;
        Sim *sim;

        sim_adapter = (SimAdapter){ .name = names[i], .trusts_guest = true };
        strict_set_conditions((StrictConditions){ .port_down = true });
        sim = sim_new(&sim_real_world, 0, NULL, NULL);
        end = end_on(sim);
        g_assert_false(can_create_qp(&end));
        expect_warning(&end, "its port is down");

        strict_set_conditions((StrictConditions){ 0 });
        g_assert_cmpint(can_create_qp(&end), ==, i < 2);
        if (i >= 2) {
            expect_warning(&end, "write into QEMU");
        }
        sim_free(sim);
    }
}

/* Scatter-to-CQE would misplace a trusted guest's data too. */
TEST_ON(ON_MLX5, no_qp_if_the_proof_cannot_be_made)
{
    End end;
    Sim *sim;

    sim_adapter.name = "unknown_without_loopback";
    sim_adapter.trusts_guest = true;
    sim = sim_new(&sim_real_world, 0, NULL, NULL);
    end = end_on(sim);
    g_assert_false(can_create_qp(&end));
    expect_warning(&end, "its loopback failed");
    sim_free(sim);
}

TEST_ON(ON_MODELS, capabilities)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    const PvrdmaCaps *caps = &p->a.driver->shared->caps;

    g_assert_cmpint(caps->max_srq > 0, ==, running(WITH_SRQS));
    g_assert_cmpint(caps->atomic_ops > 0, ==, running(WITH_ATOMICS));
    g_assert_cmpint(caps->bmme_flags > 0, ==, running(WITH_FAST_REG));
    if (!running(WITH_FAST_REG)) {
        expect_warning(&p->a, "no type 2 memory windows");
    }
}

TEST_ON(ON_MLX5, windows_that_do_not_bind_are_not_offered)
{
    g_autoptr(Pair) p = NULL;

    sim_adapter.name = "unknown_that_cannot_bind";
    sim_adapter.trusts_guest = true;
    p = pair_new((Setup){ 0 });
    g_assert_cmpuint(p->a.driver->shared->caps.bmme_flags, ==, 0);
    expect_usable(p);
}

/*
 * An NVMe target posts SEND_WITH_INV if asked, whatever the capabilities say.
 */
TEST_ON(ON_BNXT_RE, send_with_invalidate_goes_as_a_send)
{
    g_autoptr(Pair) p = pair_new((Setup){ .kernel = true });
    const uint8_t *data = end_randomise(&p->a);
    PvrdmaSendWqe wqe = wqe_to(&p->b, PVRDMA_WQE_SEND_WITH_INV);

    wqe.ex = p->b.mr->rkey;
    post_recv(&p->b, 1, 100);
    post(&p->a, wqe, 100);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmphex(expect_cqe(p->b.recv_cq, 0).wc_flags, ==, 0);
    expect_bytes(p->b.mr, 0, data, 100);
}

static void exchange_datagram(Pair *p, PvrdmaSendWqe wqe)
{
    const uint8_t *data = end_randomise(&p->a);

    post_recv(&p->b, 1, 140);
    post(&p->a, wqe, 100);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_cqe(p->b.recv_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->b.mr, 40, data, 100);
}

TEST_ON(ON_MODELS, datagrams_follow_a_peer_that_moved)
{
    g_autoptr(Pair) p = pair_new((Setup){ .type = PVRDMA_TYPE_UD });
    RdmaGid peer = driver_gid(p->b.node, GID_IPV4);

    exchange_datagram(p, datagram_to(&p->b, GID_IPV4));
    strict_move_address(&peer);
    p->sim->start_us -= 5LL * G_USEC_PER_SEC;
    sim_step(p->sim, 0);
    exchange_datagram(p, datagram_to(&p->b, GID_IPV4));
    expect_stat(&p->a, "ah_cache_expirations", 1);
}

TEST_ON(ON_MODELS | NEEDS_SRQS, thousand_qps_share_one_srq)
{
    enum {
        QPS = 1000,
        DEPTH = 4096
    };
    g_autoptr(Pair) p = pair_new((Setup){
        .srq = true, .depth = DEPTH, .cq_depth = DEPTH, .max_sge = 1 });
    const uint8_t *data = end_randomise(&p->a);

    for (uint32_t i = 0; i < DEPTH; i++) {
        PvrdmaSge sge = mr_sge(p->b.mr, i * SMALL_BYTES, SMALL_BYTES);

        qp_post_recv(p->b.qp, i, 1, &sge);
    }
    p->setup.depth = 1;
    for (uint32_t i = 0; i < QPS; i++) {
        Pair *branch = pair_branch(p);
        PvrdmaSge sge = mr_sge(p->a.mr, i * SMALL_BYTES, SMALL_BYTES);

        qp_post_send(branch->a.qp, wqe_to(&p->b, PVRDMA_WQE_SEND), &sge);
        g_assert_cmpuint(expect_cqe(p->b.recv_cq, 0).qp, ==,
                         branch->b.qp->handle);
    }
    expect_bytes(p->b.mr, 0, data, QPS * SMALL_BYTES);
    g_assert_cmpuint(strict_counts().deepest_cq, <=, 4 * DEPTH);
}

TEST_ON(ON_MODELS, failed_resize_is_told)
{
    g_autoptr(Pair) p = NULL;

    strict_set_conditions((StrictConditions){ .resize_fails = true });
    p = pair_new((Setup){ .depth = 1024, .cq_depth = 1 });
    expect_warning(&p->a, "cannot enlarge a CQ");
    g_assert_cmpuint(sim_stat(p->a.node, "verbs_errors"), >, 0);
    expect_usable(p);
}

static uint8_t service_level_of_a_write(uint8_t asked)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });

    p->a.attr.ah_attr.sl = asked;
    pair_connect(p);
    post(&p->a, wqe_to(&p->b, PVRDMA_WQE_RDMA_WRITE), 1);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    g_assert_cmpuint(qp_query(p->a.qp).ah_attr.sl, ==, asked % 8);
    return strict_counts().service_level;
}

TEST_ON(ON_MODELS, service_level_of_a_connection)
{
    g_assert_cmpuint(service_level_of_a_write(5), ==, 5);
    g_assert_cmpuint(service_level_of_a_write(0), ==, 0);
    /* Ethernet has eight priorities. */
    g_assert_cmpuint(service_level_of_a_write(14), ==, 6);
    sim_adapter.service_level = 3;
    g_assert_cmpuint(service_level_of_a_write(0), ==, 3);
    g_assert_cmpuint(service_level_of_a_write(5), ==, 5);
}

TEST_ON(ON_MODELS, service_level_of_each_datagram)
{
    g_autoptr(Pair) p = pair_new((Setup){ .type = PVRDMA_TYPE_UD });
    PvrdmaSendWqe wqe = datagram_to(&p->b, GID_IPV4);

    for (uint32_t level = 0; level < 16; level++) {
        wqe.wr.ud.av.sl_tclass_flowlabel = level << PVRDMA_AV_LEVEL_SHIFT;
        exchange_datagram(p, wqe);
        g_assert_cmpuint(strict_counts().service_level, ==, level % 8);
    }
}

TEST_ON(ON_MODELS, full_gid_table_is_named)
{
    g_autoptr(Pair) p = pair_new((Setup){ .unconnected = true });

    bind_ipv4(&p->a, 10, 50);
    for (uint8_t host = 0; host < 128; host++) {
        strict_add_address(
            &(RdmaGid){ { [10] = 0xff, 0xff, 198, 51, 100, host } });
    }
    strict_add_address(&(RdmaGid){ { [10] = 0xff, 0xff, 192, 0, 2, 50 } });
    end_connect(&p->a, PVRDMA_TYPE_RC, PVRDMA_STATE_INIT);
    p->a.attr.qp_state = PVRDMA_STATE_RTR;
    p->a.attr.ah_attr.grh.sgid_index = 10;
    g_assert_false(qp_modify(p->a.qp, RC_RTR_MASK, p->a.attr));
    expect_warning(&p->a, "192.0.2.50 is not a GID");
    expect_warning(&p->a, "GID table is full");
}
