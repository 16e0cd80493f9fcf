/*
 * The device's life cycle, limits and shared region.
 *
 * The host and jobs call it, with the device lock except to create and free it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <inttypes.h>

#include "hw/rdma/core/rdma_dma.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_port.h"
#include "pvrdma_internal.h"
#include "trace.h"

#define MAX_WR 16384
#define MAX_CQE 262144
/* The least is what the guest's kernel needs for itself, with some to spare. */
#define MIN_HOST_MEMORY (1ULL << 20)
#define MAX_HOST_MEMORY (1ULL << 40)
/* In the driver's page directory, wherever in a page a region starts. */
#define ALWAYS_FITTING_BYTES \
    ((PVRDMA_DIRECTORY_MAX_PAGES - 1ULL) * RDMA_PAGE_BYTES)
/* 1.0.0, as the guest prints it. */
#define FIRMWARE_VERSION (1ULL << 32)
/* 4.096 us times two to this power: an ACK may wait for a host CPU. */
#define ACK_DELAY_CODE 15

static char *check_limit(const char *name, uint64_t value, uint64_t lowest,
                         uint64_t highest)
{
    if (value >= lowest && value <= highest) {
        return NULL;
    }
    return g_strdup_printf("%s=%" PRIu64 " is out of range: use %" PRIu64
                           " to %" PRIu64,
                           name, value, lowest, highest);
}

Pvrdma *pvrdma_new(const PvrdmaConfig *config, RdmaBackend *backend,
                   const RdmaHostOps *host_ops, void *host, char **error)
{
    RdmaLimits limits = {
        .max_host_memory = config->max_host_memory,
        .max_context = PVRDMA_CONTEXTS,
        .max_cqe = MAX_CQE,
        .max_wr = MAX_WR,
        .max_qp_wr = MAX_WR,
        .max_sge = RDMA_MAX_SGE,
        .max_fast_reg_pages = PVRDMA_FAST_REG_MAX_PAGES,
        .max_message = RDMA_MAX_MESSAGE_BYTES,
        .atomics = true,
    };
    Pvrdma *pv;
    int failure;

    *error = G_BYTE_ORDER == G_LITTLE_ENDIAN ?
                 NULL :
                 g_strdup("pvrdma needs a little-endian host");
    *error = *error ?:
                      check_limit("max-host-memory", config->max_host_memory,
                                  MIN_HOST_MEMORY, MAX_HOST_MEMORY);
#define TAKE_LIMIT(name, field, fallback, lowest, highest) \
    *error = *error ?: check_limit(name, config->field, lowest, highest); \
    limits.field = config->field;
    PVRDMA_LIMIT_PROPERTIES(TAKE_LIMIT)
#undef TAKE_LIMIT
    if (*error) {
        backend->ops->destroy(backend);
        return NULL;
    }

    pv = g_new0(Pvrdma, 1);
    pv->rdma.host_ops = host_ops;
    pv->rdma.host = host;
    pv->rdma.guest_ops = &pvrdma_guest_ops;
    pv->rdma.limits = limits;
    pv->mask = UINT32_MAX;
    pv->rdma.polling.sleep_ns = config->poll_wait_us * 1000LL;
    pv->rdma.faults.hostile_timing = config->hostile_timing;
    pv->rdma.checks_buffers = config->check_buffers;
    pv->rdma.backend = backend;
    *error = pvrdma_add_rules(pv, config->faults);
    pvrdma_polled_init(pv, config->polled_doorbells);
    failure = *error ? 0 : rdma_device_init(&pv->rdma, backend);
    if (failure) {
        *error = g_strdup_printf("cannot start the device's thread: %s",
                                 g_strerror(failure));
    }
    if (*error) {
        rdma_faults_clear(&pv->rdma, 0);
        backend->ops->destroy(backend);
        g_clear_pointer(&pv, g_free);
    }
    return pv;
}

static void close_event_rings(Pvrdma *pv)
{
    pvrdma_events_close(&pv->events);
    pvrdma_events_close(&pv->notifications);
}

void pvrdma_reset_now(Pvrdma *pv)
{
    trace_pvrdma_reset();
    rdma_device_reset(&pv->rdma);
    pvrdma_polled_follow_objects(pv);
    close_event_rings(pv);
    pv->has_shared = false;
    pv->unraised_limit = 0;
    pv->creations = (PvrdmaCreations){ 0 };
    pv->shared_low = pv->error = pv->cause = pv->masked_vectors = 0;
    pv->mask = UINT32_MAX;
    pv->rdma.host_ops->cancel_vectors(pv->rdma.host);
}

void pvrdma_free(Pvrdma *pv)
{
    rdma_device_lock(&pv->rdma);
    pvrdma_reset(pv);
    rdma_device_unlock(&pv->rdma);
    rdma_device_destroy(&pv->rdma);
    g_free(pv);
}

/* The MAC's modified EUI-64, as in its IPv6 link-local address. */
static void make_guid(uint8_t *guid, const uint8_t *mac)
{
    const uint8_t eui64[] = { mac[0] ^ 2, mac[1], mac[2], 0xff,
                              0xfe,       mac[3], mac[4], mac[5] };

    memcpy(guid, eui64, sizeof(eui64));
}

static void fill_caps(RdmaDevice *dev, PvrdmaCaps *caps)
{
    const RdmaLimits *limits = &dev->limits;
    RdmaLinkState link = rdma_port_link(dev);

    memset(caps, 0, sizeof(*caps));
    make_guid(caps->node_guid, link.mac);
    make_guid(caps->sys_image_guid, link.mac);
    caps->fw_ver = FIRMWARE_VERSION;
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
    caps->max_fast_reg_page_list_len = limits->max_fast_reg_pages;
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

/* A failed probe and kexec leave without a reset, so this is one too. */
int pvrdma_load_shared_region(Pvrdma *pv, uint64_t address)
{
    const size_t guest_part = offsetof(PvrdmaSharedRegion, caps);
    PvrdmaSharedRegion *shared = &pv->shared;

    pvrdma_reset_now(pv);
    fill_caps(&pv->rdma, &shared->caps);
    if (address > UINT64_MAX - sizeof(*shared) ||
        !rdma_dma_read(&pv->rdma, address, shared, guest_part) ||
        !rdma_dma_write(&pv->rdma, address + guest_part, &shared->caps,
                        sizeof(shared->caps))) {
        return EFAULT;
    }
    trace_pvrdma_shared_region(address, shared->driver_version);
    pv->has_shared = true;
    pv->unraised_limit =
        address + offsetof(PvrdmaSharedRegion, caps.max_mr_size);
    pv->rdma.qpn_is_handle = shared->driver_version < PVRDMA_ABI_QP_HANDLES;
    return 0;
}

/*
 * The kernel has copied max_mr_size, for programs to ask, before it makes a PD.
 * The driver checks each region against this word itself, which may now allow
 * the whole GiB that fits only if it starts on a page.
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
