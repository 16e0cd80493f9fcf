/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Makes UCX complete a receive after ucp_tag_recv_nbx() has returned.
 *
 * If the message is there already, UCX calls back at once. MPICH 5.0 then never
 * completes a receive from MPI_ANY_SOURCE, on any transport, and so any test
 * with such a receive could hang.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <ucp/api/ucp.h>

#define UCX(function) \
    ({ \
        static typeof(function) *real; \
        real ? real : (real = dlsym(RTLD_NEXT, #function)); \
    })

/* MPICH has one callback, and holds its lock around all of this. */
static ucp_tag_recv_nbx_callback_t callback;
static bool is_posting;
static struct {
    void *request, *user_data;
    ucs_status_t status;
    ucp_tag_recv_info_t info;
} held;

static void complete(void *request, ucs_status_t status,
                     const ucp_tag_recv_info_t *info, void *user_data)
{
    if (is_posting && !held.request) {
        held = (typeof(held)){ request, user_data, status, *info };
    } else {
        callback(request, status, info, user_data);
    }
}

static void complete_held(void)
{
    typeof(held) done = held;

    held.request = NULL;
    if (done.request) {
        callback(done.request, done.status, &done.info, done.user_data);
    }
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer,
                                  size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask,
                                  const ucp_request_param_t *param)
{
    ucp_request_param_t ours = *param;
    ucs_status_ptr_t request;

    complete_held();
    callback = param->cb.recv;
    ours.cb.recv = complete;
    is_posting = true;
    request =
        UCX(ucp_tag_recv_nbx)(worker, buffer, count, tag, tag_mask, &ours);
    is_posting = false;
    return request;
}

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    complete_held();
    return UCX(ucp_worker_progress)(worker);
}
