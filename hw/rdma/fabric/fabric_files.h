/*
 * Shared memory on the same-host link: passing its files, and mapping them.
 *
 * The fabric and the soft backend call it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FABRIC_FILES_H
#define FABRIC_FILES_H

#include <sys/types.h>

#include "hw/rdma/util/rdma_bytes.h"

#define FABRIC_MAX_FILES 64

typedef struct FabricFiles {
    int fds[FABRIC_MAX_FILES];
    size_t count;
} FabricFiles;

/* The file's size; 0 if shrinking or huge pages could raise SIGBUS. */
size_t rdma_fabric_safe_bytes(int fd);

bool rdma_fabric_send_files(int socket, const void *data, size_t len,
                            const FabricFiles *files);
/* As recv. The files are the caller's to close, whatever the result. */
ssize_t rdma_fabric_receive_files(int socket, void *data, size_t len,
                                  FabricFiles *files);
void rdma_fabric_close_files(FabricFiles *files);

/* Returns NULL if it fails. */
void *rdma_fabric_map(int fd, size_t bytes, bool write);

#endif
