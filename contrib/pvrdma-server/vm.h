/*
 * One VM's device, with the sockets that its QEMU connects to.
 *
 * Its own thread serves the vfio-user socket, and stands where a vCPU does in
 * QEMU. Only that thread and the device's may wait for that QEMU, and never
 * with the device lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_VM_H
#define SERVER_VM_H

#include <libvfio-user.h>
#include <pthread.h>

#include "hw/net/pvrdma/host/pvrdma_properties.h"
#include "hw/rdma/util/rdma_lock.h"
#include "server.h"

#define VM_PATH_PREFIX "/machine/peripheral/"

struct VmConfig {
    char *name;
    uint8_t mac[RDMA_MAC_BYTES];
    uint32_t mtu;
    uint8_t slot; /* of the root bus, in NAME.args */
    char *mux_path;
    PvrdmaProperties props;
};

struct Vm {
    Server *server;
    VmConfig *config;

    /* The device lock, and what it guards. */
    GMutex lock;
    RdmaSharedLock sharing;
    Pvrdma *pv; /* NULL once it is being freed */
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

    /* Its thread's own. */
    vfu_ctx_t *vfu;
    int wake; /* an eventfd, which any thread may write */
    int spare_file;
    int doorbell_file;
    GArray *ram_ranges; /* by address */
    bool has_kvm; /* its QEMU is known to */
    bool rewriting; /* QEMU has yet to reply to a batch */
    uint8_t pci_config[PCI_CFG_SPACE_SIZE];
    uint32_t shared_low;
    bool has_driver; /* one has set this device up since QEMU connected */
    unsigned advice_given; /* since then too */

    /* The main thread's own. */
    GThread *thread;
    unsigned stop_timer;
    SwitchPort *port;
    Listener *cable_listener;
    int device_socket; /* the device's end of its wire to the switch */
    bool lent;
    bool warned_of_mac;
    bool warned_of_mtu;
    int mux;
    unsigned mux_timer;
};

/* vm_config.c. Takes the options. On failure, sets *error. */
VmConfig *vm_config_new(Options *options, char **error);
void vm_config_free(VmConfig *config);

/* vm.c, in the main thread. */
/* Takes the configuration. On failure, sets *error. */
Vm *vm_new(Server *server, VmConfig *config, char **error);
void vm_start(Vm *vm);
/* It goes a little later. */
void vm_remove(Vm *vm);
void vm_install_signal_handlers(void);

/* vm_host.c */
extern const RdmaHostOps vm_host_ops;
/* Whose device lock this thread has. */
extern __thread Vm *vm_locked;
void vm_lock(Vm *vm);
/* Leaves any interrupts to the VM's thread. */
void vm_unlock(Vm *vm);
/* The same in that thread or the device's, which send them. */
void vm_leave(Vm *vm);
/* For a call that may share the lock. The result goes to the second. */
bool vm_share(Vm *vm);
void vm_unshare(Vm *vm, bool shared);
void vm_lock_vectors(Vm *vm);
void vm_unlock_vectors(Vm *vm);
void vm_send_vectors(Vm *vm);
void vm_wake(Vm *vm);

/* vm_pci.c, in the VM's thread once that runs. */
/* Sets errno if it fails. */
bool vm_pci_init(Vm *vm);
void vm_pci_reset(Vm *vm);
bool vm_is_bus_master(const Vm *vm);

/* vm_ram.c, in the VM's thread. */
void vm_ram_init(Vm *vm);
/* These two return 0 or an errno. The first may take *fd, and leave -1. */
int vm_ram_map(Vm *vm, const struct vfio_user_dma_map *map, int *fd);
int vm_ram_unmap(Vm *vm, uint64_t addr, uint64_t bytes);
void vm_ram_unmap_all(Vm *vm);
/* Returns NULL, or shortens *len to the part that is contiguous. */
uint8_t *vm_ram_find(const Vm *vm, uint64_t addr, size_t *len);
/* These two need the device lock. */
void vm_ram_publish(Vm *vm);
void vm_ram_check_shared(Vm *vm, uint64_t shared_region);
/* For SIGBUS, in any thread. Returns false if the address is no guest's. */
bool vm_ram_replace(void *address);

/* vm_rewrites.c, in the VM's thread. */
/* For a new QEMU, which may have TCG. */
void vm_rewrites_start(Vm *vm);
/* While QEMU waits to have this set. The guest may get an interrupt from it. */
void vm_rewrites_detect_kvm(Vm *vm, int eventfd);
/* Returns false if the connection has failed. */
bool vm_rewrites_send(Vm *vm, int socket);
void vm_rewrites_take_reply(Vm *vm, const struct vfio_user_header *reply);

/* vm_connection.c, in the VM's thread. */
/* Serves one QEMU after another, until the VM is stopping. */
void vm_serve(Vm *vm);

typedef enum VmAdvice {
    VM_UNSHARED_RAM,
    VM_PART_OF_A_FILE,
    VM_TOO_MANY_MAPPINGS,
    VM_NO_DRIVER,
    VM_SECOND_QEMU,
    VM_UNKNOWN_REQUEST,
} VmAdvice;

/* Once for each connection. */
void vm_advise(Vm *vm, VmAdvice advice);

/* vm_net.c, in the main thread. */
char *vm_net_init(Vm *vm);
void vm_net_destroy(Vm *vm);
void vm_net_follow_switch(Vm *vm);
/* As the operation of RdmaHostOps. */
bool vm_net_pass_frame(void *host, const uint8_t *packet, size_t len);

#endif
