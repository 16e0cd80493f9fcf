/*
 * What QEMU does at its end of pvrdma-server's sockets.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef VFIO_CLIENT_H
#define VFIO_CLIENT_H

#include <libvfio-user.h>

#include "sim.h"

/* The server's names for a simulation's nodes. */
extern const char *const sim_vm_names[2];

typedef struct VfioClient {
    int socket;
    int cable;
    int vectors[PVRDMA_VECTOR_COUNT];
    /* The server's DMA_WRITEs, which QEMU does in its main loop. */
    GQueue writes; /* of GBytes */
    bool main_loop_stalls;
    uint64_t written_bytes;
} VfioClient;

/* To the file NAME+SUFFIX in sim_properties.server. */
int client_connect(const char *name, const char *suffix);
/* Returns false if the socket takes no more now. */
bool client_send(int socket, struct vfio_user_header header, const void *body,
                 size_t len, const int *files, size_t file_count);
/* The answer replaces the body. Returns its error number. */
uint32_t client_ask(int socket, uint16_t command, void *body, size_t len,
                    const int *files, size_t file_count);
void client_negotiate(int socket);

/* These two return the answer's error number. */
uint32_t client_map(SimNode *node, int file, uint64_t offset, uint64_t addr,
                    uint64_t bytes);
uint32_t client_unmap(SimNode *node, uint64_t addr, uint64_t bytes);
void client_map_ram(SimNode *node);
void client_unmap_ram(SimNode *node);
/* Without this, turning bus mastering on again resets the device. */
void client_enable_msix(SimNode *node);
void client_set_bus_master(SimNode *node, bool enabled);
/* As a QEMU that starts, and one that is killed. */
void client_start(SimNode *node);
void client_stop(SimNode *node);

#endif
