/*
 * Saving and loading a device's objects. Neither touches guest memory.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_SAVED_H
#define RDMA_SAVED_H

#include "rdma_archive.h"
#include "rdma_qp.h"

/* rdma_saved_objects.c. Loads only into a device that is reset and paused. */
void rdma_device_archive(RdmaDevice *dev, RdmaArchive *ar);

/* rdma_saved_work.c */
void rdma_route_archive(RdmaRoute *route, RdmaArchive *ar);
/* Its requests in progress, of which this many are sends. */
void rdma_work_archive(RdmaQp *qp, uint32_t sends, RdmaArchive *ar);
void rdma_cq_archive_backlog(RdmaCq *cq, RdmaArchive *ar);

#endif
