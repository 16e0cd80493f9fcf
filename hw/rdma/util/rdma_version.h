/*
 * The project's version. scripts/common.sh reads it from here too.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_VERSION_H
#define RDMA_VERSION_H

#define PVRDMA_VERSION "0.3.0"

#endif
