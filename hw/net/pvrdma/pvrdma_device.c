/*
 * Reset, the shared region with the device's capabilities, activation and
 * suspension.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "pvrdma_device.h"

#include "hw/rdma/core/entry/rdma_lifecycle.h"
#include "hw/rdma/core/rdma_dma.h"
#include "hw/rdma/core/rdma_objects.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/core/rdma_stats.h"
#include "pvrdma_events.h"
#include "pvrdma_polled.h"
#include "trace.h"

/* What fits the driver's page directory, at any offset in the first page. */
#define ALWAYS_FITTING_BYTES \
    ((PVRDMA_DIRECTORY_MAX_PAGES - 1ULL) * RDMA_PAGE_BYTES)
/* 4.096 us times two to this power: an ACK may wait for a host CPU. */
#define ACK_DELAY_CODE 15

static void close_event_rings(Pvrdma *pv)
{
    pvrdma_events_close(&pv->events);
    pvrdma_events_close(&pv->notifications);
}

void pvrdma_reset_now(Pvrdma *pv)
{
    trace_pvrdma_reset();
    rdma_device_reset(&pv->rdma);
    /* Saved state may have lowered them to another adapter's. */
    pv->rdma.limits = pv->own_limits;
    rdma_device_size_tables(&pv->rdma);
    pvrdma_polled_follow_objects(pv);
    close_event_rings(pv);
    pv->has_shared = false;
    pv->unraised_limit = 0;
    pv->creations = (PvrdmaCreations){ 0 };
    memset(pv->calls, 0, sizeof(pv->calls));
    pv->shared_low = pv->error = pv->cause = pv->masked_vectors = 0;
    pv->mask = UINT32_MAX;
    pv->rdma.host_ops->cancel_vectors(pv->rdma.host);
}

/* The MAC's modified EUI-64, as in its IPv6 link-local address. */
static void make_guid(uint8_t *guid, const uint8_t *mac)
{
    const uint8_t eui64[] = { mac[0] ^ 2, mac[1], mac[2], 0xff,
                              0xfe,       mac[3], mac[4], mac[5] };

    memcpy(guid, eui64, sizeof(eui64));
}

/*
 * The stock driver would pass on a higher limit to its users, and then refuse
 * them.
 */
uint32_t pvrdma_fast_reg_pages(const Pvrdma *pv)
{
    uint32_t pages = pv->rdma.limits.max_fast_reg_pages;

    return pvrdma_features(pv) & PVRDMA_FEATURE_LONG_FAST_REG ?
               pages :
               MIN(pages, PVRDMA_FAST_REG_MAX_PAGES);
}

void pvrdma_follow_driver(Pvrdma *pv)
{
    pv->rdma.qpn_is_handle = pv->shared.driver_version < PVRDMA_ABI_QP_HANDLES;
    pv->rdma.reports_vlans = pvrdma_features(pv) & PVRDMA_FEATURE_VLAN;
}

static void fill_caps(Pvrdma *pv, PvrdmaCaps *caps)
{
    const RdmaLimits *limits = &pv->rdma.limits;
    RdmaLinkState link = rdma_port_link(&pv->rdma);

    memset(caps, 0, sizeof(*caps));
    make_guid(caps->node_guid, link.mac);
    make_guid(caps->sys_image_guid, link.mac);
    caps->fw_ver = PVRDMA_FIRMWARE_VERSION;
    caps->vendor_id = PVRDMA_PCI_VENDOR;
    caps->vendor_part_id = PVRDMA_PCI_DEVICE;
    caps->hw_ver = 1;
    caps->device_cap_flags = PVRDMA_CAPS_SYS_IMAGE_GUID;
    caps->mode = PVRDMA_CAPS_MODE_ROCE;
    caps->gid_types = PVRDMA_CAPS_GID_ROCE_V2;
    caps->atomic_ops = limits->atomics ? PVRDMA_CAPS_PLAIN_ATOMICS : 0;
    caps->bmme_flags =
        limits->max_fast_reg_pages ? PVRDMA_CAPS_FAST_REG_AND_INVALIDATE : 0;
    caps->page_size_cap = RDMA_PAGE_BYTES;
    caps->local_ca_ack_delay = ACK_DELAY_CODE;
    caps->phys_port_cnt = 1;
    caps->max_pkeys = 1;
    caps->gid_tbl_len = RDMA_GID_TABLE_LEN;

    caps->max_uar = limits->max_context;
    caps->max_pd = limits->max_pd;
    caps->max_mr = limits->max_mr;
    caps->max_mr_size = MIN(limits->max_mr_size, ALWAYS_FITTING_BYTES);
    caps->max_fast_reg_page_list_len = pvrdma_fast_reg_pages(pv);
    caps->max_cq = limits->max_cq;
    caps->max_cqe = limits->max_cqe;
    caps->max_qp = limits->max_qp;
    caps->max_srq = limits->max_srq;
    caps->max_ah = limits->max_ah;
    caps->max_qp_wr = limits->max_qp_wr;
    caps->max_srq_wr = limits->max_wr;
    caps->max_sge = caps->max_sge_rd = caps->max_srq_sge = limits->max_sge;
    caps->max_qp_init_rd_atom = limits->max_rd_atomic;
    caps->max_qp_rd_atom = limits->max_dest_rd_atomic;
    caps->max_res_rd_atom = limits->max_dest_rd_atomic * limits->max_qp;
}

/*
 * This resets the device too: a failed probe and kexec leave without a reset.
 */
int pvrdma_load_shared_region(Pvrdma *pv, uint64_t address)
{
    const size_t guest_part = offsetof(PvrdmaSharedRegion, caps);
    PvrdmaSharedRegion *shared = &pv->shared;
    uint32_t features;

    pvrdma_reset_now(pv);
    if (address > UINT64_MAX - sizeof(*shared) - sizeof(features) ||
        !rdma_dma_read(&pv->rdma, address, shared, guest_part)) {
        return EFAULT;
    }
    fill_caps(pv, &shared->caps);
    features = pvrdma_features(pv);
    if (!rdma_dma_write(&pv->rdma, address + guest_part, &shared->caps,
                        sizeof(shared->caps)) ||
        (features && !rdma_dma_write(&pv->rdma, address + sizeof(*shared),
                                     &features, sizeof(features)))) {
        return EFAULT;
    }
    trace_pvrdma_shared_region(address, shared->driver_version);
    pv->has_shared = true;
    pv->unraised_limit =
        address + offsetof(PvrdmaSharedRegion, caps.max_mr_size);
    pvrdma_follow_driver(pv);
    return 0;
}

/*
 * By its first PD, the kernel has copied max_mr_size to report to programs. The
 * driver checks each region against the word in the shared region. So the
 * device now raises that word to the whole GiB, which fits only if it starts on
 * a page.
 */
void pvrdma_raise_region_limit(Pvrdma *pv)
{
    if (pv->unraised_limit) {
        rdma_dma_write(&pv->rdma, pv->unraised_limit,
                       &pv->rdma.limits.max_mr_size, sizeof(uint64_t));
        pv->unraised_limit = 0;
    }
}

int pvrdma_activate(Pvrdma *pv)
{
    if (pv->rdma.active) {
        return 0;
    }
    if (!pv->has_shared ||
        RDMA_BACKEND_TRY(&pv->rdma, open, pv->rdma.backend) ||
        !pvrdma_events_open(&pv->events, pv, PVRDMA_VECTOR_EVENT,
                            &pv->shared.async_ring_pages) ||
        !pvrdma_events_open(&pv->notifications, pv, PVRDMA_VECTOR_CQ,
                            &pv->shared.cq_ring_pages) ||
        rdma_context_create(&pv->rdma, RDMA_KERNEL_CONTEXT)) {
        close_event_rings(pv);
        return EINVAL;
    }
    pv->rdma.active = true;
    return 0;
}

bool pvrdma_set_bus_master(Pvrdma *pv, bool enabled)
{
    /* The driver looks for its vmxnet3 after setting up the shared region. */
    if (!enabled && pv->has_shared && !pv->rdma.active) {
        rdma_stats_warn(&pv->rdma,
                        "the guest's driver gave up before it activated the "
                        "device, as it does when vmxnet3 is "
                        "not loaded first: in the guest, load vmxnet3 and then "
                        "reload vmw_pvrdma");
    }
    if (!pv->rdma.active || enabled != pv->rdma.suspended) {
        return false;
    }
    /* Waking resets MSI-X, which loses the vectors that were pending. */
    if (enabled) {
        pvrdma_interrupt(pv, PVRDMA_VECTOR_EVENT);
        pvrdma_interrupt(pv, PVRDMA_VECTOR_CQ);
    }
    return rdma_device_set_suspended(&pv->rdma, !enabled);
}
