/*
 * The soft backend: a RoCEv2 transport on the host's Ethernet link.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SOFT_BACKEND_H
#define SOFT_BACKEND_H

#include "hw/rdma/core/rdma_backend.h"

/*
 * `fabric` is the same-host link's directory, or NULL. Only with one can this
 * fail; it then sets *error to a message that the caller frees.
 */
RdmaBackend *rdma_soft_new(const char *fabric, char **error);

#endif
