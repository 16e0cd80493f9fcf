/*
 * The state of the server and of its VMs.
 *
 * Each VM has a thread that serves its vfio-user socket, and does what a vCPU
 * does inside QEMU. Only the VM's thread and the device's threads may wait for
 * the VM's QEMU, and never with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_STATE_H
#define SERVER_STATE_H

#include <libvfio-user.h>
#include <pthread.h>

#include "hw/rdma/util/rdma_listener.h"
#include "hw/rdma/util/rdma_lock.h"
#include "switch.h"
#include "vm_config.h"

#define VM_PATH_PREFIX "/machine/peripheral/"

typedef struct Monitor Monitor;

typedef struct Server {
    char *path;
    int folder;
    int args_writer; /* qemu_args_start_writer's socket */
    bool logs_guest_errors;
    bool confined;
    bool quitting;
    bool frames_only; /* the switch must see all RDMA */
    Switch *sw;
    Monitor *monitor;
    RdmaListener *capture_listener;

    GMutex vms_lock; /* to change `vms`, or to read it in another thread */
    GPtrArray *vms; /* sorted by name */
} Server;

typedef struct Vm {
    Server *server;
    VmConfig *config;

    /* The device lock, and what it guards. */
    GMutex lock;
    RdmaSharedLock sharing;
    Pvrdma *pv; /* NULL once the device is being freed */
    RdmaLinkState link;
    GArray *ram_files;
    uint64_t ram_generation;
    GRWLock ram_holders;

    /* For QEMU's interrupt descriptors, which libvfio-user may close. */
    pthread_mutex_t vectors_lock; /* TSan cannot see GLib try a GRecMutex */
    bool connected;

    /* Atomic. */
    uint32_t raised_vectors;
    uint32_t unrouted_vectors; /* QEMU had given no descriptor for them */
    pid_t vector_sender; /* the thread with vectors_lock */
    pid_t thread_id;
    bool stopping;
    bool ram_lost;
    bool rewrites_due;
    bool qemu_came; /* to the vfio-user socket, since the cable last ended */

    /* Only the VM's thread uses these. */
    vfu_ctx_t *vfu;
    int wake; /* an eventfd, which any thread may write */
    int spare_file;
    int doorbell_file;
    GArray *ram_ranges; /* by address */
    bool has_kvm; /* known for certain */
    bool rewriting; /* QEMU has yet to reply to a batch */
    uint8_t pci_config[PCI_CFG_SPACE_SIZE];
    uint32_t shared_low;
    int64_t rang_ns; /* when the latest doorbell ended */
    int64_t no_spin_until;
    uint32_t vain_holds; /* sends since a hold last saw its ACK */
    bool has_sent; /* the latest doorbell was a send queue's */
    bool has_driver; /* a driver has set the device up since QEMU connected */
    unsigned advice_given; /* since QEMU connected */

    /* Only the main thread uses these. */
    GThread *thread;
    unsigned stop_timer;
    SwitchPort *port;
    RdmaListener *cable_listener;
    int device_socket; /* the device's end of its wire to the switch */
    bool attached;
    bool warned_of_mac;
    bool warned_of_mtu;
    int mux;
    unsigned mux_timer;
} Vm;

static inline bool vm_is_bus_master(const Vm *vm)
{
    return vm->pci_config[PCI_COMMAND] & PCI_COMMAND_MASTER;
}

#endif
