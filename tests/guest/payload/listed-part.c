/*
 * A library to preload. perftest uses ibv_wr_* only on the adapters that it
 * lists, so this reports the part number of one.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>

#define CONNECTX_4 4115

int ibv_query_device(struct ibv_context *context,
                     struct ibv_device_attr *device_attr)
{
    __typeof__(ibv_query_device) *real =
        dlvsym(RTLD_NEXT, "ibv_query_device", "IBVERBS_1.1");
    int error = real(context, device_attr);

    device_attr->vendor_part_id = CONNECTX_4;
    return error;
}
