/*
 * What the adapter lets the guest have: limits, features, and QPs at all.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_limits.h"

#include "hw/rdma/core/rdma_stats.h"
#include "hw/rdma/mux/host_port.h"

static void lower(uint32_t *limit, int64_t host_limit)
{
    *limit = MIN(*limit, MAX(host_limit, 0));
}

/* The guest checks a size against the limit, and then rounds the size up. */
static void lower_to_power_of_two(uint32_t *limit, int host_limit)
{
    lower(limit, 1LL << (g_bit_storage(MAX(host_limit, 1)) - 1));
}

static void lower_limits(const RdmaHostPort *port, RdmaLimits *limits)
{
    const struct ibv_device_attr *host = &port->device;

    limits->max_mr_size = MIN(limits->max_mr_size, host->max_mr_size);
    lower(&limits->max_pd, host->max_pd - 1);
    lower(&limits->max_mr, host->max_mr - 1);
    lower(&limits->max_cq, host->max_cq);
    lower(&limits->max_qp, host->max_qp);
    lower(&limits->max_srq, host->max_srq);
    lower(&limits->max_ah, host->max_ah);
    lower(&limits->max_rd_atomic, host->max_qp_init_rd_atom);
    lower(&limits->max_dest_rd_atomic, host->max_qp_rd_atom);
    lower(&limits->max_message, port->attr.max_msg_sz);
    lower_to_power_of_two(&limits->max_cqe, host->max_cqe);
    lower_to_power_of_two(&limits->max_wr, host->max_qp_wr);
    lower_to_power_of_two(&limits->max_sge, host->max_sge);
    if (host->max_sge_rd) {
        lower_to_power_of_two(&limits->max_sge, host->max_sge_rd);
    }
    if (limits->max_srq) {
        lower_to_power_of_two(&limits->max_wr, host->max_srq_wr);
        lower_to_power_of_two(&limits->max_sge, host->max_srq_sge);
    }
    limits->max_qp_wr =
        rdma_verbs_test_qp_depth(port, limits->max_wr, limits->max_sge);
    limits->atomics = host->atomic_cap != IBV_ATOMIC_NONE;
    limits->max_joined_size = MIN(limits->max_joined_size, host->max_mr_size);
    limits->unreliable_connections = rdma_verbs_test_uc(port);
    /*
     * A bound window would keep the host's region, and so pages that the guest
     * has freed. A group would bring the guest other machines' datagrams,
     * whatever gid-prefixes= allows. Linux refuses an unaligned iova, and an
     * SRQ cannot wait for the pin cache.
     */
    limits->windows = limits->multicast = false;
    limits->unaligned_iovas = limits->kernel_srqs = false;
}

static void limit_fast_registration(const VerbsBackend *verbs)
{
    RdmaDevice *dev = verbs->base.dev;

    /* Before the test, as a peer could invalidate the test's window too. */
    if (rdma_verbs_forbids_invalidation(verbs)) {
        dev->limits.max_fast_reg_pages = 0;
        rdma_stats_warn(
            dev,
            "a guest or its peer could crash this host through Soft-RoCE's "
            "memory windows, so the guest gets no fast registration or "
            "SEND_WITH_INV on %s; storage initiators and RDS need "
            "trust-guest=on",
            verbs->port.name);
    } else if (!rdma_verbs_test_windows(&verbs->port)) {
        dev->limits.max_fast_reg_pages = 0;
        rdma_stats_warn(
            dev, "the adapter has no type 2 memory windows, so the guest gets "
                 "no fast registration, which storage initiators need");
    } else if (verbs->port.device.max_mw > 0) {
        lower(&dev->limits.max_mr, verbs->port.device.max_mw);
    }
}

static char *explain_unsafe(const VerbsBackend *verbs)
{
    return g_strdup_printf(
        "%s is not safe: its provider copies small payloads from completions "
        "(scatter-to-CQE), which cannot be turned off and would let the guest "
        "write into QEMU; use another adapter, or leave ibdev= out",
        verbs->port.name);
}

char *rdma_verbs_check_provider(VerbsBackend *verbs)
{
    verbs->provider = rdma_verbs_provider(&verbs->port);
    if (verbs->provider->scatter == VERBS_SCATTER_UNKNOWN &&
        !verbs->trusts_guest) {
        return g_strdup_printf(
            "we have not read the provider of %s (vendor 0x%x), so it may let "
            "the guest write into QEMU: use another adapter, or accept that "
            "with trust-guest=on",
            verbs->port.name, verbs->port.device.vendor_id);
    }
    verbs->verdict = verbs->provider->scatter == VERBS_SCATTER_ALWAYS ?
                         VERBS_UNSAFE :
                         rdma_verbs_test_scatter(&verbs->port);
    return verbs->verdict == VERBS_UNSAFE ? explain_unsafe(verbs) : NULL;
}

static bool scatter_is_off(const VerbsBackend *verbs)
{
    return verbs->verdict == VERBS_SAFE ||
           (verbs->verdict != VERBS_UNSAFE &&
            verbs->provider->scatter == VERBS_SCATTER_NEVER);
}

static char *explain_unproven(const VerbsBackend *verbs)
{
    if (verbs->verdict == VERBS_UNSAFE) {
        return explain_unsafe(verbs);
    }
    return g_strdup_printf(
        "the guest gets no QP until a test shows that %s has scatter-to-CQE "
        "off, and %s: give %s a link and an IP address",
        verbs->port.name,
        verbs->verdict == VERBS_PORT_DOWN ? "its port is down" :
                                            "its loopback failed",
        verbs->port.interface);
}

bool rdma_verbs_allows_qps(VerbsBackend *verbs)
{
    g_autofree char *reason = NULL;

    if (!scatter_is_off(verbs) && verbs->verdict != VERBS_UNSAFE) {
        verbs->verdict =
            VERBS_UNLOCKED(verbs, rdma_verbs_test_scatter(&verbs->port));
    }
    if (!scatter_is_off(verbs)) {
        reason = explain_unproven(verbs);
        rdma_verbs_warn(verbs, RDMA_STAT_verbs_errors, "%s", reason);
    }
    return !reason;
}

void rdma_verbs_set_limits(VerbsBackend *verbs)
{
    RdmaDevice *dev = verbs->base.dev;

    lower_limits(&verbs->port, &dev->limits);
    limit_fast_registration(verbs);
    dev->limits.sends_with_invalidate =
        !verbs->provider->lacks_send_with_invalidate &&
        !rdma_verbs_forbids_invalidation(verbs);
    if (!scatter_is_off(verbs)) {
        g_autofree char *reason = explain_unproven(verbs);

        rdma_stats_warn(dev, "%s", reason);
    }
}
