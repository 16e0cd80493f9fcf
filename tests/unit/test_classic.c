/*
 * One test for each class of mistake that emulated RDMA devices have made.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "failing_calls.h"
#include "fixture.h"
#include "hw/rdma/soft/soft_backend.h"

#define TEST_GROUP "classic"
#define TABLE_PAGES PVRDMA_DIRECTORY_ENTRIES

int check_for_leaks(void) __asm__("__lsan_do_recoverable_leak_check")
    __attribute__((weak));

/* pvrdma-check has no LeakSanitizer, and relies on the other assertions. */
static bool find_leaks(void)
{
    return check_for_leaks && check_for_leaks();
}

static void expect_refused(Pair *p, PvrdmaRequest request)
{
    uint64_t reserved = sim_stat(p->a.node, "live_reserved_bytes");

    g_assert_false(driver_try(p->a.driver, request, NULL));
    expect_stat(&p->a, "live_reserved_bytes", reserved);
}

static RdmaBackend *new_backend(const char *fabric, char **error)
{
    return sim_adapter.name ?
               sim_new_verbs_backend(NULL, error) :
               rdma_soft_new((RdmaFabricConfig){ .directory = fabric }, error);
}

TEST_ON(ON_NETDEV | ON_VERBS, failed_start_up_leaks_nothing)
{
    unsigned descriptors = count_descriptors();
    PvrdmaConfig impossible = { 0 };

    for (int nth = 1, reached = true; reached; nth++) {
        g_autofree char *error = NULL;
        RdmaBackend *backend;

        fail_call(nth);
        backend = new_backend(nth == 1 ? "/dev/null" : g_get_tmp_dir(), &error);
        reached = call_failed() || nth == 1;
        g_assert_cmpint(!backend, ==, !!error);
        g_assert_true(backend ? nth > 1 : reached);
        if (backend) {
            g_assert_null(pvrdma_new(&impossible, backend, NULL, NULL, &error));
        }
    }
    g_assert_cmpuint(count_descriptors(), ==, descriptors);
    g_assert_false(find_leaks());
}

/* The guest never learns these objects' handles, so it cannot destroy them. */
CONFORMANCE(failed_creates_leak_nothing)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Driver *driver = p->a.driver;
    uint64_t reserved = sim_stat(p->a.node, "live_reserved_bytes");
    PvrdmaRequest no_answer = { .cmd = PVRDMA_COMMAND_QUERY_PKEY };

    /* The guest gives up on each response, and goes on to its next command. */
    for (int i = 0; i < 20 && running(ON_VERBS); i++) {
        g_assert_true(driver_start(driver, creation(&p->a, CREATE_MR)));
        g_assert_false(driver_try(driver, no_answer, NULL));
    }
    expect_stat(&p->a, "live_reserved_bytes", reserved);

    driver->shared->resp_slot_dma = SIM_NOT_RAM;
    driver_hand_over(driver, driver->shared_addr);
    g_assert_true(driver_activate(driver));
    for (uint64_t page = 1; page < 4; page++) {
        expect_refused(p, (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_CREATE_PD });
        expect_refused(
            p, cq_request((Owner){ driver, 0, .pd = 0 }, &(Queue){ 0 }, 1));
        expect_refused(p, (PvrdmaRequest){ .cmd = PVRDMA_COMMAND_CREATE_UC,
                                           .doorbell_frame =
                                               DRIVER_DOORBELL_FRAME + page });
    }
    expect_stat(&p->a, "live_contexts", 1);
    g_assert_false(find_leaks());
}

CONFORMANCE(sge_count_is_bounded)
{
    /* Sixteen times the last but one is 0 in 32 bits. */
    static const uint32_t counts[] = { 3, RDMA_MAX_SGE + 1, 1U << 28,
                                       UINT32_MAX };

    for (size_t i = 0; i < 2 * G_N_ELEMENTS(counts); i++) {
        g_autoptr(Pair) p = pair_new(
            (Setup){ .max_sge = 2, .srq = i % 2 && running(WITH_SRQS) });
        Pair *other = pair_branch(p);
        PvrdmaRequest qp = creation(&p->a, CREATE_QP);

        qp_post_send(p->a.qp, (PvrdmaSendWqe){ .num_sge = counts[i / 2] },
                     NULL);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_LOC_QP_OP_ERR);
        qp_post_recv(other->b.qp, 1, counts[i / 2], NULL);
        post(&other->a, wqe_to(&other->b, PVRDMA_WQE_SEND), 1);
        expect_cqe(p->b.recv_cq, PVRDMA_STATUS_LOC_QP_OP_ERR);
        expect_cqe(p->a.send_cq, PVRDMA_STATUS_REM_OP_ERR);
        qp.create_qp.cap.max_recv_sge = MAX(counts[i / 2], RDMA_MAX_SGE + 1);
        expect_refused(p, qp);
    }
}

static void expect_page_count_refused(uint32_t pages)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Driver *driver = p->a.driver;
    PvrdmaRequest cq = creation(&p->a, CREATE_CQ),
                  srq = creation(&p->a, CREATE_SRQ),
                  qp = creation(&p->a, CREATE_QP);
    PvrdmaRingPages *rings[] = { &driver->shared->async_ring_pages,
                                 &driver->shared->cq_ring_pages };

    cq.create_cq.nchunks = srq.create_srq.nchunks = pages;
    qp.create_qp.send_chunks = MIN(pages, UINT16_MAX);
    expect_refused(p, cq);
    expect_refused(p, srq);
    expect_refused(p, qp);
    for (size_t i = 0; i < G_N_ELEMENTS(rings); i++) {
        uint32_t good = rings[i]->num_pages;

        rings[i]->num_pages = pages;
        driver_hand_over(driver, driver->shared_addr);
        g_assert_false(driver_activate(driver));
        rings[i]->num_pages = good;
    }
}

CONFORMANCE(ring_of_no_pages)
{
    expect_page_count_refused(0);
}

CONFORMANCE(ring_of_too_many_pages)
{
    expect_page_count_refused(PVRDMA_DIRECTORY_MAX_PAGES + 1);
    expect_page_count_refused(UINT32_MAX);
}

/* Its last page is the first of a second table, far from the first. */
TEST(ring_past_a_table_boundary)
{
    const uint32_t depth = TABLE_PAGES * RDMA_PAGE_BYTES / sizeof(PvrdmaCqe);
    g_autoptr(Pair) p = pair_new((Setup){ .cq_depth = depth });
    Queue cq;
    PvrdmaRequest request = cq_request(p->a.owner, &cq, depth);
    uint64_t *tables = sim_ram(p->a.node, cq.ring.pages.directory);

    tables[1] = SIM_NOT_RAM;
    expect_refused(p, request);
    g_assert_true(qp_move(p->a.qp, PVRDMA_STATE_ERR));
    for (uint32_t id = 0; id < depth; id++) {
        qp_post_recv(p->a.qp, id, 0, NULL);
        g_assert_cmpuint(
            expect_cqe(p->a.recv_cq, PVRDMA_STATUS_WR_FLUSH_ERR).wr_id, ==, id);
    }
}

CONFORMANCE(bar_access_of_any_width_and_direction)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Pvrdma *pv = p->a.node->pv;
    uint64_t made = 0;

    for (unsigned size = 1; size <= 8; size *= 2) {
        for (uint64_t offset = 0; offset < RDMA_PAGE_BYTES;
             offset += offset < 64 ? 1 : 63) {
            if (size != 4 || offset % 4 || offset > PVRDMA_REGISTER_MAC_HIGH) {
                g_assert_cmpuint(pvrdma_register_read(pv, offset, size), ==, 0);
                g_assert_false(pvrdma_register_write(
                    pv, offset, PVRDMA_CONTROL_RESET, size));
                g_assert_cmpuint(pvrdma_doorbell_read(pv, offset), ==, 0);
                pvrdma_doorbell_write(pv,
                                      PVRDMA_DOORBELL_BAR_BYTES - 1 - offset,
                                      UINT32_MAX, size);
                made += 2;
            }
        }
    }
    expect_stat(&p->a, "bad_registers", made);
    expect_stat(&p->a, "bad_doorbells", made);
    expect_usable(p);
}

/* Whoever took "impossible" for "has an entry" would go round for ever. */
CONFORMANCE(error_is_not_taken_for_success)
{
    static const uint32_t tails[] = { END_DEPTH + 1, 2 * END_DEPTH,
                                      UINT32_MAX };

    for (size_t i = 0; i < 2 * G_N_ELEMENTS(tails); i++) {
        g_autoptr(Pair) p = pair_new((Setup){ 0 });
        uint64_t accesses;

        g_assert_true(i % 2 || qp_move(p->a.qp, PVRDMA_STATE_ERR));
        accesses = p->a.node->dma_accesses;
        p->a.qp->sq.state->prod_tail = p->a.qp->rq.state->prod_tail =
            tails[i / 2];
        doorbell(p->a.owner, PVRDMA_DOORBELL_QP,
                 PVRDMA_DOORBELL_QP_SEND | PVRDMA_DOORBELL_QP_RECV |
                     p->a.qp->handle);
        expect_no_cqe(p->a.send_cq);
        expect_no_cqe(p->a.recv_cq);
        g_assert_cmpuint(p->a.node->dma_accesses - accesses, <, 20);
        expect_state(&p->a, PVRDMA_STATE_ERR);
    }
}

CONFORMANCE(region_length_must_agree_with_its_pages)
{
    static const struct {
        uint32_t offset;
        uint64_t length;
    } spans[] = { { 0, 4096 },
                  { 0, 8193 },
                  { 1, 8192 },
                  { 4095, 1 },
                  { 0, (1ULL << 32) + 8192 },
                  { 0, (1ULL << 44) + 8192 } };
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Mr mr;
    PvrdmaRequest two_pages = mr_request(p->a.owner, &mr, 8192, 0, ALL_RIGHTS);

    for (size_t i = 0; i < G_N_ELEMENTS(spans); i++) {
        PvrdmaRequest request = two_pages;

        request.create_mr.start += spans[i].offset;
        request.create_mr.length = spans[i].length;
        expect_refused(p, request);
    }
    driver_run(p->a.driver, two_pages);
}

static void misalign_last_page(SimNode *node, const Pages *pages)
{
    uint64_t *tables = sim_ram(node, pages->directory);

    ((uint64_t *)sim_ram(node, tables[0]))[pages->count - 1]++;
}

/* In each case a first ring is whole, and the second cannot be finished. */
CONFORMANCE(half_built_rings_are_cleaned_up)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Driver *driver = p->a.driver;
    Qp qp;
    PvrdmaRequest request =
        qp_request(p->a.owner, &qp,
                   (QpShape){ PVRDMA_TYPE_RC, 256, 1, false, p->a.send_cq,
                              p->a.recv_cq, NULL });

    misalign_last_page(p->a.node, &qp.rq.pages);
    expect_refused(p, request);

    driver->notifications.pages.count = 2;
    misalign_last_page(p->a.node, &driver->notifications.pages);
    driver_hand_over(driver, driver->shared_addr);
    for (int i = 0; i < 3; i++) {
        g_assert_false(driver_activate(driver));
    }
    g_assert_false(find_leaks());
    end_init(&p->a, driver_probe(p->a.node, PVRDMA_ABI_VERSION), &p->setup);
    expect_usable(p);
}

CONFORMANCE(commands_before_set_up_and_after_reset)
{
    g_autoptr(Pair) p = pair_new((Setup){ 0 });
    Driver *driver = p->a.driver;

    for (int stage = 0; stage < 3; stage++) {
        uint64_t accesses;

        if (stage == 0) {
            reg_write(p->a.node, PVRDMA_REGISTER_CONTROL, PVRDMA_CONTROL_RESET);
        } else {
            driver_hand_over(driver,
                             stage == 1 ? SIM_NOT_RAM : driver->shared_addr);
        }
        accesses = p->a.node->dma_accesses;
        for (uint32_t command = 0; command <= PVRDMA_COMMAND_DESTROY_SRQ;
             command++) {
            expect_refused(
                p, (PvrdmaRequest){ .cmd = command, .query = { 1, 0 } });
        }
        post(&p->a, wqe_to(&p->b, PVRDMA_WQE_SEND), 1);
        sim_settle(p->sim);
        g_assert_cmpuint(p->a.node->dma_accesses, ==, accesses);
        g_assert_cmpint(driver_activate(driver), ==, stage == 2);
    }
}
