/*
 * Regions that the extended provider joins from pieces, and re-registration.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"

#define TEST_GROUP "joined"
#define PIECES 3
#define FIRST_BYTES (2 * 4096 - 100)
#define WHOLE_BYTES (FIRST_BYTES + 4096 + 5000)
#define IOVA (0xfedcba9800000000ULL + 100)

static void make_pieces(const End *end, Mr **pieces)
{
    pieces[0] = mr_new(end->owner, FIRST_BYTES, 100, PVRDMA_RIGHT_LOCAL_WRITE);
    pieces[1] = mr_new(end->owner, 4096, 0, PVRDMA_RIGHT_LOCAL_WRITE);
    pieces[2] = mr_new(end->owner, 5000, 0, PVRDMA_RIGHT_LOCAL_WRITE);
}

static PvrdmaSendWqe write_at(uint64_t addr, uint32_t rkey)
{
    return (PvrdmaSendWqe){ .num_sge = 1,
                            .send_flags = SIGNALLED,
                            .wr.rdma = { addr, rkey } };
}

static void expect_whole(Pair *p, uint64_t iova, bool migrates)
{
    const uint8_t *data = end_randomise(&p->a);
    Mr *pieces[PIECES];
    PvrdmaCallResult keys;

    make_pieces(&p->b, pieces);
    keys = call_run(p->b.owner,
                    join_call(p->b.owner, pieces, PIECES, iova, ALL_RIGHTS));
    if (migrates) {
        sim_migrate(p->b.node);
    }
    post(&p->a, write_at(iova, keys.rkey), WHOLE_BYTES);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(pieces[0], 0, data, FIRST_BYTES);
    expect_bytes(pieces[1], 0, data + FIRST_BYTES, 4096);
    expect_bytes(pieces[2], 0, data + FIRST_BYTES + 4096, 5000);

    /* The same key as a local one, and then past the end. */
    qp_post_send(p->b.qp, wqe_to(&p->a, PVRDMA_WQE_RDMA_WRITE),
                 &(PvrdmaSge){ iova + 8000, 200, keys.lkey });
    expect_cqe(p->b.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(p->a.mr, 0, data + 8000, 200);
    post(&p->a, write_at(iova + 1, keys.rkey), WHOLE_BYTES);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_REM_ACCESS_ERR);
}

CONFORMANCE(pieces_are_one_range_at_the_iova)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });

    expect_whole(p, IOVA, false);
}

TEST(zero_based_from_any_byte_and_across_a_migration)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });

    expect_whole(p, 0, running(ON_NETDEV));
}

CONFORMANCE(whole_ends_with_any_piece)
{
    for (int gone = 0; gone < PIECES; gone++) {
        g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
        uint64_t before = sim_stat(p->b.node, "live_mrs");
        Mr *pieces[PIECES];
        uint32_t rkey;

        make_pieces(&p->b, pieces);
        rkey = call_run(p->b.owner,
                        join_call(p->b.owner, pieces, PIECES, IOVA, ALL_RIGHTS))
                   .rkey;
        if (running(ON_NETDEV)) {
            sim_migrate(p->b.node);
        }
        driver_destroy(p->b.driver, PVRDMA_COMMAND_DESTROY_MR,
                       pieces[gone]->handle);
        expect_stat(&p->b, "live_mrs", before + PIECES - 1);
        post(&p->a, write_at(IOVA, rkey), 8);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_REM_ACCESS_ERR);
    }
}

NETDEV_TEST(bad_joins_make_nothing)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    Owner owner = p->b.owner;
    Mr *good[PIECES], *read_only = mr_new(owner, 4096, 0, 0);
    uint64_t before;

    make_pieces(&p->b, good);
    before = sim_stat(p->b.node, "live_mrs");
    const PvrdmaCall bad[] = {
        join_call(owner, good, 0, IOVA, 0),
        join_call(owner, (Mr *[]){ good[1], good[1] }, 2, IOVA, 0),
        join_call(owner, (Mr *[]){ good[1], good[0] }, 2, IOVA, 0),
        join_call(owner, (Mr *[]){ good[2], good[1] }, 2, IOVA, 0),
        join_call(owner, &read_only, 1, IOVA, PVRDMA_RIGHT_LOCAL_WRITE),
        join_call(owner, &read_only, 1, IOVA, PVRDMA_RIGHT_REMOTE_WRITE),
        join_call(owner, &owner.call_page, 1, IOVA, 0),
        join_call(owner, good, PIECES, UINT64_MAX - 100, 0),
        { PVRDMA_CALL_JOIN, .object = owner.pd,
          .join.count = PVRDMA_MAX_PIECES + 1 },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        g_assert_cmpint(call_try(owner, bad[i], NULL), ==, EINVAL);
    }
    expect_stat(&p->b, "live_mrs", before);
    call_run(owner, join_call(owner, good, PIECES, IOVA, 0));
    g_assert_cmpint(call_try(owner, join_call(owner, good, 1, IOVA, 0), NULL),
                    ==, EINVAL);
}

NETDEV_TEST(a_lowered_limit_holds_for_the_whole)
{
    PvrdmaConfig config = sim_default_config();
    g_autoptr(Pair) p = NULL;
    Mr *pieces[PIECES];

    config.max_mr_size = WHOLE_BYTES - 1;
    p = pair_new((Setup){ .extended = true, .config = &config, .mr_bytes = 8 });
    make_pieces(&p->b, pieces);
    g_assert_cmpint(call_try(p->b.owner,
                             join_call(p->b.owner, pieces, PIECES, IOVA, 0),
                             NULL),
                    ==, EINVAL);
    expect_cause(&p->b, "JOIN failed: the region is too large");
}

CONFORMANCE(a_new_region_takes_over_a_key)
{
    g_autoptr(Pair) p = pair_new((Setup){ .extended = true });
    const uint8_t *data = end_randomise(&p->a);
    Mr *next = mr_new(p->b.owner, 3000, 0, ALL_RIGHTS);
    PvrdmaCallResult keys = call_run(
        p->b.owner, (PvrdmaCall){ PVRDMA_CALL_SWAP_KEYS, .object = p->b.mr->key,
                                  .other_key = next->key });

    g_assert_cmpuint(keys.lkey, ==, p->b.mr->key);
    g_assert_cmpuint(keys.rkey, ==, SOFT_OR_VERBS(p->b.mr->rkey, next->rkey));
    driver_destroy(p->b.driver, PVRDMA_COMMAND_DESTROY_MR, p->b.mr->handle);
    post(&p->a, write_at(next->iova, keys.rkey), 3000);
    expect_cqe(p->a.send_cq, PVRDMA_STATUS_SUCCESS);
    expect_bytes(next, 0, data, 3000);
}
