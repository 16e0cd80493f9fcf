/*
 * Recognising the device, and its contexts, queries and protection domains.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <stdio.h>
#include <sys/mman.h>

#include "provider.h"

#define NS_PER_SECOND 1000000000
#define TEXT(number) #number
#define NUMBER_TEXT(number) TEXT(number)

static int query_kernel(struct ibv_context *context,
                        const struct ibv_query_device_ex_input *input,
                        struct ibv_device_attr_ex *attr, size_t attr_size)
{
    struct ib_uverbs_ex_query_device_resp response;
    size_t size = sizeof(response);
    int error = ibv_cmd_query_device_any(context, input, attr, attr_size,
                                         &response, &size);

    if (!error) {
        uint64_t version = response.base.fw_ver;

        (void)snprintf(attr->orig_attr.fw_ver, sizeof(attr->orig_attr.fw_ver),
                       "%u.%u.%u extended", (uint16_t)(version >> 32),
                       (uint16_t)(version >> 16), (uint16_t)version);
    }
    return error;
}

static int query_device(struct ibv_context *context,
                        const struct ibv_query_device_ex_input *input,
                        struct ibv_device_attr_ex *attr, size_t attr_size)
{
    const PvrdmaOffer *offer = &context_of(context)->offer;
    struct ibv_device_attr *basic = &attr->orig_attr;
    int error = query_kernel(context, input, attr, attr_size);

    if (error) {
        return error;
    }
    basic->max_mr_size = offer->max_mr_size;
    basic->max_mcast_grp = basic->max_total_mcast_qp_attach =
        offer->max_members;
    basic->max_mcast_qp_attach = offer->max_group_members;
    if (offer->features & PVRDMA_OFFERS_WINDOWS) {
        basic->max_mw = basic->max_mr;
        basic->device_cap_flags |=
            IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
    }
    if (offer->features & PVRDMA_OFFERS_SRQ_RESIZE) {
        basic->device_cap_flags |= IBV_DEVICE_SRQ_RESIZE;
    }
    if (!(offer->features & PVRDMA_OFFERS_SEND_WITH_INV)) {
        basic->device_cap_flags &= ~IBV_DEVICE_MEM_MGT_EXTENSIONS;
    }
    if (attr_size >= offsetof(struct ibv_device_attr_ex, max_dm_size)) {
        attr->device_cap_flags_ex = basic->device_cap_flags;
        attr->completion_timestamp_mask = UINT64_MAX;
        attr->hca_core_clock = NS_PER_SECOND / 1000; /* kHz */
        attr->cq_mod_caps =
            (struct ibv_cq_moderation_caps){ UINT16_MAX, UINT16_MAX };
    }
    return 0;
}

static int query_port(struct ibv_context *context, uint8_t port,
                      struct ibv_port_attr *attr)
{
    struct ibv_query_port command;
    BLOCK_SIGNALS();

    return ibv_cmd_query_port(context, port, attr, &command, sizeof(command));
}

static int query_clock(struct ibv_context *context,
                       struct ibv_values_ex *values)
{
    PvrdmaCall call = { .opcode = PVRDMA_CALL_QUERY };
    int error = values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK ?
                    EINVAL :
                    call_device(context, &call);

    /* As with adapters, the whole count is in the nanoseconds. */
    values->raw_clock =
        (struct timespec){ .tv_nsec = call.result.offer.now_ns };
    return error;
}

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
    WITH_DRIVER(ib_uverbs_alloc_pd_resp, KernelHandle) response;
    struct ibv_alloc_pd command;
    Pd *pd = calloc(1, sizeof(*pd));
    BLOCK_SIGNALS();

    if (!pd || ibv_cmd_alloc_pd(context, &pd->verbs, &command, sizeof(command),
                                &response.core, sizeof(response))) {
        free(pd);
        return NULL;
    }
    pd->handle = response.driver.handle;
    return &pd->verbs;
}

static int dealloc_pd(struct ibv_pd *pd)
{
    int error = ((Pd *)pd)->users ? errno = EBUSY : ibv_cmd_dealloc_pd(pd);

    if (!error) {
        free(pd);
    }
    return error;
}

/*
 * Closing the file has the kernel destroy every object, so the memory goes
 * after that.
 */
static void free_context(struct ibv_context *verbs)
{
    Context *context = context_of(verbs);

    if (context->doorbells) {
        munmap((void *)context->doorbells, PAGE_BYTES);
    }
    verbs_uninit_context(&context->verbs);
    buffer_free(&context->call_page);
    free(context->own_pd);
    free(context);
}

static int open_doorbells(Context *context, int fd)
{
    WITH_DRIVER(ib_uverbs_get_context_resp, KernelHandle) response;
    struct ibv_get_context command;
    void *page;
    BLOCK_SIGNALS();

    if (ibv_cmd_get_context(&context->verbs, &command, sizeof(command),
#if IBVERBS_PABI_VERSION > 34
                            NULL,
#endif
                            &response.core, sizeof(response))) {
        return errno;
    }
    page = mmap(NULL, PAGE_BYTES, PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED) {
        return errno;
    }
    context->doorbells = page;
    return 0;
}

static int open_calls(Context *context)
{
    struct ibv_context *verbs = &context->verbs.context;
    PvrdmaCall call = { .opcode = PVRDMA_CALL_QUERY };
    struct ibv_device_attr_ex attr;
    int error;

    ring_doorbell(verbs, PVRDMA_DOORBELL_CALL, PVRDMA_CALL_ANNOUNCE);
    context->own_pd = alloc_pd(verbs);
    error = context->own_pd ? buffer_allocate(&context->call_page, PAGE_BYTES) :
                              errno;
    error = error ?:
                    buffer_register(context->own_pd, context->call_page.start,
                                    PAGE_BYTES, IBV_ACCESS_LOCAL_WRITE,
                                    &context->call_region);
    error = error ?: call_device(verbs, &call);
    error = error ?: query_kernel(verbs, NULL, &attr, sizeof(attr));
    if (!error) {
        context->offer = call.result.offer;
        context->limits = attr.orig_attr;
    }
    return error;
}

static struct verbs_context *
alloc_context(struct ibv_device *device, int fd,
              __attribute__((unused)) void *private_data)
{
    struct verbs_context_ops ops = {
        .free_context = free_context,
        .query_device_ex = query_device,
        .query_port = query_port,
        .query_rt_values = query_clock,
        .alloc_pd = alloc_pd,
        .dealloc_pd = dealloc_pd,
    };
    Context *context = _verbs_init_and_alloc_context(
        device, fd, sizeof(*context), NULL, RDMA_DRIVER_VMW_PVRDMA);
    int error;

    if (!context) {
        return NULL;
    }
    pthread_mutex_init(&context->lock, NULL);
    error = open_doorbells(context, fd) ?: open_calls(context);
    if (error) {
        free_context(&context->verbs.context);
        return fail(error);
    }
    ah_add_verbs(&ops);
    cq_add_verbs(&ops);
    mr_add_verbs(&ops);
    poll_add_verbs(&ops);
    qp_add_verbs(&ops);
    recv_add_verbs(&ops);
    send_add_verbs(&ops);
    srq_add_verbs(&ops);
    verbs_set_ops(&context->verbs, &ops);
    return &context->verbs;
}

/*
 * Any other device with this driver, such as ESXi's, is left to the stock
 * provider.
 */
static bool is_ours(struct verbs_sysfs_dev *device)
{
    char version[64];

    return device->match &&
           ibv_read_sysfs_file(device->ibdev_path, "fw_ver", version,
                               sizeof(version)) > 0 &&
           strstr(version, "." NUMBER_TEXT(PVRDMA_FIRMWARE_MARK));
}

static struct verbs_device *
alloc_device(__attribute__((unused)) struct verbs_sysfs_dev *device)
{
    return calloc(1, sizeof(struct verbs_device));
}

static void free_device(struct verbs_device *device)
{
    free(device);
}

__attribute__((constructor)) static void register_provider(void)
{
    static const struct verbs_match_ent devices[] = {
        VERBS_DRIVER_ID(RDMA_DRIVER_VMW_PVRDMA),
        VERBS_PCI_MATCH(PVRDMA_PCI_VENDOR, PVRDMA_PCI_DEVICE, NULL),
        { 0 },
    };
    static const struct verbs_device_ops ops = {
        .name = "pvrdma-extended",
        .match_min_abi_version = KERNEL_ABI_VERSION,
        .match_max_abi_version = KERNEL_ABI_VERSION,
        .match_table = devices,
        .match_device = is_ours,
        .alloc_device = alloc_device,
        .uninit_device = free_device,
        .alloc_context = alloc_context,
    };

    verbs_register_driver(&ops);
}
