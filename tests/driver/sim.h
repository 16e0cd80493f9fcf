/*
 * A host for two devices. The simulated world has one clock, and a cable that
 * can lose, repeat and reorder; everything replays from the seed. The other has
 * real time and threads, for a fabric directory or a host adapter.
 *
 * A test holds the devices' lock except while it steps or waits.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SIM_H
#define SIM_H

#include "hw/net/pvrdma/pvrdma.h"
#include "hw/rdma/core/rdma_device.h"
#include "hw/rdma/roce/roce_ethernet.h"

#define SIM_RAM_BASE 0x100000000ULL
#define SIM_SCATTERED_PAGES (1U << 19)
#define SIM_RAM_BYTES (3ULL << 30)
#define SIM_NOT_RAM 0xfee00000ULL
#define SIM_VIEWS 128
#define SIM_MS 1000000LL

typedef struct Sim Sim;
typedef struct SimRings SimRings;

typedef struct SimNode {
    Sim *sim;
    /* If set, doorbells go through this, as they would through QEMU's glue. */
    void (*doorbell)(struct SimNode *node, uint64_t offset, uint32_t value);
    void *glue;
    struct VfioClient *client;
    Pvrdma *pv;
    uint8_t *ram;
    int ram_fd; /* -1 unless it shares its RAM */
    uint8_t *doorbell_pages; /* if they are polled */
    uint32_t pages_used;
    uint32_t ordered_pages_used;
    uint32_t page_run; /* if set, new regions have runs this long */
    RdmaLinkState link;
    SimRings *rings;
    struct FabricPeer *shm;
    bool deaf; /* nothing serves its rings but its own polls */
    int64_t timer;
    bool scheduled;
    unsigned frames_in_flight;
    int64_t cable_busy_until;
    unsigned vectors[PVRDMA_VECTOR_COUNT]; /* raised and not yet taken */
    GPtrArray *warnings;
    GArray *written; /* of RdmaDmaSpan, by an adapter; a test may set it */
    int announced_gids; /* bound, less unbound */
    int mux_relay; /* the daemon's end of its socket, or -1 */
    uint64_t dma_accesses;
    uint64_t log_lines;
    GPtrArray
        *passed; /* of GBytes, from an attached socket; NULL for its end */
    /* The accesses of these numbers go wrong. */
    uint64_t failing_access; /* finds no RAM */
    uint64_t raced_access; /* the guest changes a byte just after it */
    uint16_t raced_offset;
    uint8_t raced_bits;

    /* The device works on a copy, which only dma_dirty writes back. */
    uint8_t *mapping;
    uint64_t mapping_addr;
    size_t mapping_len;
    uint8_t *views[SIM_VIEWS]; /* the latest copies for reading */
    unsigned view_count;
} SimNode;

/* In place of `pv`, for a device that has another host. */
typedef struct SimRemote {
    void (*start)(SimNode *node);
    void (*stop)(SimNode *node);
    uint32_t (*access_register)(SimNode *node, bool write, uint64_t offset,
                                uint32_t value);
    void (*wait_for_response)(SimNode *node);
} SimRemote;

typedef struct SimWorld {
    /* Also fills in the host operations that are the world's own. */
    RdmaBackend *(*new_backend)(SimNode *node, RdmaHostOps *host_ops);
    bool (*step)(Sim *sim, int64_t deadline);
    void (*settle)(Sim *sim);
    const SimRemote *remote;
} SimWorld;

extern const SimWorld sim_simulated_world, sim_real_world, sim_served_world;

struct Sim {
    const SimWorld *world;
    RdmaHostOps host_ops;
    GMutex lock;
    RdmaSharedLock sharing;
    bool shared; /* see sim_share_lock */
    GCond stirred;
    unsigned nappers; /* GLib's broadcast is a system call even with none */
    uint64_t activity; /* of the backends' threads */
    int64_t start_us;
    const char *fabric;
    GThread *dma_thread; /* if set, the only one that may reach guest RAM */

    GRand *rand;
    int64_t now;
    SimNode nodes[2];
    GSequence *cable;
    GPtrArray *allocations;

    double loss;
    double duplication;
    double reordering;
    unsigned link_capacity; /* frames */
    /* A slow switch port each way. sim_settle does not wait for it. */
    int64_t delay_ns;
    double ns_per_byte;
    int64_t queue_ns; /* it drops what would wait longer */
    bool cut; /* frames are recorded, but never arrive */
    bool recording;
    GQueue recorded; /* of GBytes */
};

/* For the devices that are made from now on. */
typedef struct SimAdapter {
    const char *name; /* NULL: the soft backend */
    uint8_t port; /* 0: the first */
    const char *interface; /* NULL: the adapter's own */
    /* If set, both nodes use these two of the host's, and may use no other. */
    const RdmaGid *addresses;
    bool prints_warnings;
    uint64_t pin_cache_bytes; /* 0: the default */
    uint8_t service_level;
    bool trusts_guest;
    bool migrates;
} SimAdapter;

extern SimAdapter sim_adapter;

/* The same, for the properties. */
typedef struct SimProperties {
    bool polled_doorbells;
    bool copies_once[2];
    bool engine; /* in the real world, even without a fabric */
    bool stopped_clock; /* with an engine: no timer fires, and no ACK is late */
    const char *server; /* the folder of a pvrdma-server that has the devices */
    bool ram_can_shrink;
} SimProperties;

extern SimProperties sim_properties;

/* For a world's new_backend. */
RdmaBackend *sim_new_soft_backend(SimNode *node);
/* From sim_adapter. On failure, sets *error as rdma_verbs_new does. */
RdmaBackend *sim_new_verbs_backend(const char *gid_prefixes, char **error);

/* To the daemon's socket if there is a path, or else to the other node. */
extern const char *sim_mux_path;
void sim_connect_mux(SimNode *node);

PvrdmaConfig sim_default_config(void);
Sim *sim_new(const SimWorld *world, uint32_t seed, const PvrdmaConfig *config,
             const char *fabric);
void sim_free(Sim *sim);
/* After both devices' resets: takes back all pages and sim_alloc's memory. */
void sim_take_back_memory(Sim *sim);
/* Zeroed memory that lasts as long as the simulation. */
void *sim_alloc(Sim *sim, size_t size);

/* A zeroed page, far from the one before. */
uint64_t sim_new_page(SimNode *node);
/* One that is next to the one before. */
uint64_t sim_next_page(SimNode *node);
void *sim_ram(SimNode *node, uint64_t addr);

/* Does the next thing due by the deadline. False if there is none. */
bool sim_step(Sim *sim, int64_t deadline);
void sim_run_for(Sim *sim, int64_t ns);
/* Runs until no frame is on its way and no device wants to run. */
void sim_settle(Sim *sim);
/* In the real world: as sim_step, but never waits for a thread. */
bool sim_step_without_waiting(Sim *sim);
/* Lets go of the lock. Any thread may then ring doorbells, which share it. */
void sim_share_lock(Sim *sim);
void sim_unshare_lock(Sim *sim);
void sim_wait_for_jobs(SimNode *node);
void sim_set_bus_master(SimNode *node, bool enabled);
/* The NIC's own. */
RoceInterface sim_interface(const SimNode *node);
/* For a frame that a test has made or changed. */
void sim_set_icrc(uint8_t *frame, size_t len);
/* Returns whether the device took the frame. */
bool sim_deliver(SimNode *node, const uint8_t *frame, size_t len);

/* The same through the node's ring, if it has one. */
bool sim_inject(SimNode *node, const uint8_t *frame, size_t len);

/* With engines: attaches to each node an end of a new socket pair. */
void sim_attach_sockets(Sim *sim, RdmaSocketConfig config, int *ends);
void sim_detach_sockets(Sim *sim, const int *ends);

/* In the simulated world: gives a node rings to the other, or takes them. */
void sim_join(SimNode *node);
void sim_leave(SimNode *node);
/* In any world: joins the two devices' own rings, with no cable between. */
void sim_join_shm(Sim *sim);
void sim_leave_shm(Sim *sim);
/* From here on the device reaches RAM without asking, as it does in QEMU. */
void sim_give_ram(SimNode *node);
/* One for each ring. */
struct FabricMemory *sim_ring_memory(SimNode *node, bool to_device);

/* Saving and loading leave the device paused. */
GBytes *sim_save(SimNode *node);
/* Into a new device. Returns NULL, or a message to free. */
char *sim_load(SimNode *node, GBytes *state, const PvrdmaConfig *config,
               bool rolling_back);
void sim_resume(SimNode *node);
/* All three, and checks that the new device would save the same. */
void sim_migrate(SimNode *node);

/* For tests that look inside. As a host, the simulation uses pvrdma.h. */
RdmaDevice *sim_device(const SimNode *node);
uint64_t sim_stat(SimNode *node, const char *name);

#endif
