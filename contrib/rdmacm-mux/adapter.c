/*
 * The adapter's QP1, through libibumad.
 *
 * Sending a MAD can wait a second for ARP, and holds its descriptor meanwhile.
 * So each sender is a thread with a descriptor of its own.
 *
 * The main loop receives and queues MADs. Sender threads share only a queue and
 * the lock for opening agents.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <glib-unix.h>
#include <infiniband/umad_types.h>

#include "mux.h"

#define CM_CLASS_VERSION 2
#define MAX_SENDERS 256
#define MADS_PER_CALL 32

typedef struct Agent {
    int fd;
    int id;
} Agent;

struct MuxAdapter {
    const RdmaHostPort *port;
    Agent *receiver;
    unsigned source;
    void (*received)(void *opaque, RdmaMuxRecord *record);
    void *opaque;

    GThreadPool *senders;
    GAsyncQueue *idle_agents;
    GMutex open_lock; /* libibumad makes no promise about threads */
    unsigned spare_tid; /* atomic */
};

typedef struct Sending {
    RdmaMuxRecord record;
    int error;
    void (*sent)(void *opaque, const RdmaMuxRecord *record, int error);
    void *opaque;
} Sending;

static void close_agent(void *data)
{
    Agent *agent = data;

    if (agent->fd >= 0) {
        umad_close_port(agent->fd);
    }
    g_free(agent);
}

/*
 * The agent's fd is negative if there is no port, and its id if QP1 is taken.
 */
static Agent *open_agent(MuxAdapter *adapter, bool receiving)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED =
        g_mutex_locker_new(&adapter->open_lock);
    long methods[16 / sizeof(long)] = { 1L << UMAD_METHOD_SEND };
    Agent *agent = g_new(Agent, 1);

    agent->fd = agent->id =
        umad_open_port(adapter->port->name, adapter->port->number);
    if (agent->fd >= 0) {
        agent->id =
            umad_register(agent->fd, receiving ? UMAD_CLASS_CM : 0,
                          CM_CLASS_VERSION, 0, receiving ? methods : NULL);
    }
    return agent;
}

static gboolean receive(int fd, GIOCondition condition, void *opaque)
{
    MuxAdapter *adapter = opaque;

    if (condition & (G_IO_ERR | G_IO_HUP)) {
        mux_log("%s was removed", adapter->port->name);
        adapter->source = 0;
        adapter->received(adapter->opaque, NULL);
        return G_SOURCE_REMOVE;
    }
    for (int i = 0; i < MADS_PER_CALL; i++) {
        RdmaMuxRecord record = { .operation = RDMA_MUX_MAD };
        int length = sizeof(record.mad);

        if (umad_recv(fd, &record.umad, &length, 0) < 0) {
            break;
        }
        record.mad_length = length;
        /* The index names the GID that the MAD was sent to. */
        if (!record.umad.status && record.umad.addr.grh_present &&
            rdma_host_port_gid_at(adapter->port, record.umad.addr.gid_index,
                                  &record.gid)) {
            adapter->received(adapter->opaque, &record);
        }
    }
    return G_SOURCE_CONTINUE;
}

static int write_mad(const Agent *agent, RdmaMuxRecord *record)
{
    errno = 0;
    return umad_send(agent->fd, agent->id, &record->umad, sizeof(record->mad),
                     0, 0) ?
               errno ?: EIO :
               0;
}

/* Of the client's header, only what a guest could put in a packet is kept. */
static void address(RdmaMuxRecord *record, int gid_index)
{
    ib_mad_addr_t given = record->umad.addr;

    record->umad = (RdmaMuxUmad){
        .addr.qpn = GUINT32_TO_BE(1),
        .addr.qkey = GUINT32_TO_BE(UMAD_QKEY),
        .addr.grh_present = true,
        .addr.gid_index = gid_index,
        .addr.hop_limit = given.hop_limit,
        .addr.traffic_class = given.traffic_class,
        .addr.flow_label = given.flow_label & GUINT32_TO_BE(0xfffff),
        .addr.ib_gid = given.ib_gid,
    };
    memset(record->mad + record->mad_length, 0,
           sizeof(record->mad) - record->mad_length);
}

static int send_with(MuxAdapter *adapter, const Agent *agent,
                     RdmaMuxRecord *record)
{
    const size_t low_half = offsetof(struct umad_hdr, tid) + sizeof(uint32_t);
    RdmaHostGids gids;
    int index, error;

    rdma_host_port_read_gids(adapter->port, &gids);
    index = rdma_host_gids_find(&gids, &record->gid);
    if (index < 0) {
        return gids.full ? ENOSPC : EADDRNOTAVAIL;
    }
    address(record, index);
    error = write_mad(agent, record);
    /* The kernel refuses a transaction id that this agent has in flight. */
    if (error == EINVAL) {
        uint32_t tid = g_atomic_int_add(&adapter->spare_tid, 1);

        memcpy(record->mad + low_half, &tid, sizeof(tid));
        error = write_mad(agent, record);
    }
    return error;
}

static gboolean report(void *data)
{
    const Sending *sending = data;

    sending->sent(sending->opaque, &sending->record, sending->error);
    return G_SOURCE_REMOVE;
}

static void send_in_thread(void *data, void *opaque)
{
    MuxAdapter *adapter = opaque;
    Sending *sending = data;
    Agent *agent = g_async_queue_try_pop(adapter->idle_agents) ?:
                       open_agent(adapter, false);

    if (agent->id < 0) {
        sending->error = -agent->id;
        close_agent(agent);
    } else {
        sending->error = send_with(adapter, agent, &sending->record);
        g_async_queue_push(adapter->idle_agents, agent);
    }
    g_idle_add_full(G_PRIORITY_DEFAULT, report, sending, g_free);
}

void mux_adapter_send(MuxAdapter *adapter, const RdmaMuxRecord *record,
                      void (*sent)(void *opaque, const RdmaMuxRecord *record,
                                   int error),
                      void *opaque)
{
    Sending sending = { *record, 0, sent, opaque };

    g_thread_pool_push(adapter->senders, g_memdup2(&sending, sizeof(sending)),
                       NULL);
}

static char *explain_failure(const MuxAdapter *adapter)
{
    const char *name = adapter->port->name;

    if (adapter->receiver->fd < 0) {
        return g_strdup_printf("cannot open the MAD port of %s: load the "
                               "ib_umad module, and run as a user who may "
                               "use /dev/infiniband/umad*",
                               name);
    }
    if (g_file_test("/sys/module/ib_cm", G_FILE_TEST_EXISTS)) {
        return g_strdup_printf(
            "the host kernel's ib_cm module already has the connection "
            "manager of %s, unless another rdmacm-mux has. Unload it and the "
            "modules that use it (modprobe -r rdma_ucm rdma_cm ib_cm; lsmod "
            "shows any others), start rdmacm-mux, and load them again: the "
            "host keeps its other adapters. rdmacm-mux(8) has that order for "
            "each boot",
            name);
    }
    return g_strdup_printf("something else has the connection manager of %s: "
                           "another rdmacm-mux, or an ib_cm that is built "
                           "into the kernel",
                           name);
}

char *mux_adapter_open(MuxAdapter **opened, const RdmaHostPort *port,
                       void (*received)(void *opaque, RdmaMuxRecord *record),
                       void *opaque)
{
    MuxAdapter *adapter = *opened = g_new0(MuxAdapter, 1);

    adapter->port = port;
    adapter->received = received;
    adapter->opaque = opaque;
    adapter->spare_tid = g_random_int();
    g_mutex_init(&adapter->open_lock);
    adapter->idle_agents = g_async_queue_new_full(close_agent);
    adapter->senders =
        g_thread_pool_new(send_in_thread, adapter, MAX_SENDERS, false, NULL);
    adapter->receiver = open_agent(adapter, true);
    if (adapter->receiver->id < 0) {
        return explain_failure(adapter);
    }
    adapter->source =
        g_unix_fd_add(adapter->receiver->fd, G_IO_IN, receive, adapter);
    return NULL;
}

void mux_adapter_close(MuxAdapter *adapter)
{
    g_clear_handle_id(&adapter->source, g_source_remove);
    g_thread_pool_free(adapter->senders, true, true);
    g_async_queue_unref(adapter->idle_agents);
    close_agent(adapter->receiver);
    g_mutex_clear(&adapter->open_lock);
    g_free(adapter);
}
