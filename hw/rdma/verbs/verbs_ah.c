/*
 * Host addresses, and the cache of address handles.
 *
 * The guest has no handles: each datagram carries its whole address. Making a
 * host handle can wait a second for ARP, so workers make them, and only the QPs
 * that need a pending handle wait.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "verbs_ah.h"

#include "hw/rdma/core/rdma_budget.h"
#include "hw/rdma/core/rdma_pd.h"
#include "hw/rdma/core/rdma_work.h"
#include "hw/rdma/trace.h"
#include "hw/rdma/util/rdma_signals.h"
#include "verbs_request.h"

#define MAX_WORKERS 16
/* A handle keeps the MAC that it was made with, and peers move. */
#define LIFETIME_NS 5000000000LL
/* How long a destination that did not answer is not asked again. */
#define UNREACHABLE_NS 1000000000LL

/* Has no padding, so it is hashed and compared as bytes. */
typedef struct AhKey {
    VerbsPd *pd;
    uint64_t source_generation;
    RdmaGid dgid;
    uint32_t flow_label;
    uint16_t host_index;
    uint16_t service_level;
    uint8_t dmac[RDMA_MAC_BYTES]; /* a peer that moved needs a new handle */
    uint8_t hop_limit;
    uint8_t traffic_class;
} AhKey;

struct VerbsAh {
    AhKey key; /* first: the table holds the handle as its key */
    VerbsBackend *verbs;
    RdmaRoute route;
    VerbsAhState state;
    struct ibv_ah *host;
    int64_t expiry_ns; /* unless it is pending */
    uint32_t users; /* requests, and the worker that is making it */
    bool cached;
    GList idle_link;
    GList pd_link;
    GQueue waiting; /* of VerbsQp */
};

static unsigned hash_key(const void *key)
{
    return rdma_hash_bytes(key, sizeof(AhKey));
}

static gboolean keys_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(AhKey)) == 0;
}

static int64_t now_ns(const VerbsBackend *verbs)
{
    return verbs->base.dev->host_ops->now_ns(verbs->base.dev->host);
}

/* A worker makes a handle that is pending, and destroys any other. */
static void queue_work(VerbsAh *ah)
{
    g_thread_pool_push(ah->verbs->ah_cache.workers, ah, NULL);
}

static void uncache(VerbsAh *ah)
{
    VerbsAhCache *cache = &ah->verbs->ah_cache;

    g_hash_table_remove(cache->entries, &ah->key);
    g_queue_unlink(&ah->key.pd->handles, &ah->pd_link);
    ah->cached = false;
    if (!ah->users) {
        g_queue_unlink(&cache->idle, &ah->idle_link);
        queue_work(ah);
    }
    rdma_verbs_wake_all(&cache->waiting_for_room);
}

void rdma_verbs_ah_put(VerbsAh *ah)
{
    VerbsAhCache *cache = &ah->verbs->ah_cache;

    if (--ah->users) {
        return;
    }
    if (ah->cached) {
        g_queue_push_tail_link(&cache->idle, &ah->idle_link);
        rdma_verbs_wake_all(&cache->waiting_for_room);
    } else {
        queue_work(ah);
    }
}

struct ibv_ah_attr rdma_verbs_address(const VerbsBackend *verbs,
                                      const RdmaRoute *route, int host_index)
{
    struct ibv_ah_attr attr = {
        .grh.flow_label = route->flow_label,
        .grh.sgid_index = host_index,
        .grh.hop_limit = route->hop_limit,
        .grh.traffic_class = rdma_route_dscp_bits(route),
        .sl = route->service_level ?: verbs->service_level,
        .is_global = true,
        .port_num = verbs->port.number,
    };

    memcpy(&attr.grh.dgid, &route->dgid, sizeof(attr.grh.dgid));
    return attr;
}

bool rdma_verbs_index_holds(const VerbsBackend *verbs, int host_index,
                            const RdmaGid *gid)
{
    RdmaGid found;

    return rdma_host_port_gid_at(&verbs->port, host_index, &found) &&
           rdma_gid_equal(&found, gid);
}

static struct ibv_ah *create_host(const VerbsAh *ah)
{
    struct ibv_ah_attr attr =
        rdma_verbs_address(ah->verbs, &ah->route, ah->key.host_index);
    struct ibv_ah *host = ibv_create_ah(ah->key.pd->host, &attr);

    if (host && !rdma_verbs_index_holds(ah->verbs, ah->key.host_index,
                                        &ah->route.sgid)) {
        ibv_destroy_ah(host);
        errno = EADDRNOTAVAIL;
        return NULL;
    }
    return host;
}

/* Returns false if nobody wants the handle any more. */
static bool make(VerbsAh *ah)
{
    VerbsBackend *verbs = ah->verbs;
    bool wanted;

    rdma_verbs_lock(verbs);
    if (ah->cached) {
        ah->host = VERBS_UNLOCKED(verbs, create_host(ah));
    }
    if (ah->cached && !ah->host) {
        int error = errno;
        g_autofree char *action = g_strdup_printf(
            "send datagrams to %s", rdma_gid_text(&ah->route.dgid).text);

        rdma_verbs_host_error(verbs, action, error);
    }
    ah->state = ah->host ? VERBS_AH_READY : VERBS_AH_UNREACHABLE;
    ah->expiry_ns = now_ns(verbs) + (ah->host ? LIFETIME_NS : UNREACHABLE_NS);
    rdma_verbs_wake_all(&ah->waiting);
    wanted = ah->users > 1 || ah->cached;
    if (wanted) {
        rdma_verbs_ah_put(ah);
    }
    rdma_verbs_unlock(verbs);
    return wanted;
}

static void work(void *data, void *opaque G_GNUC_UNUSED)
{
    VerbsAh *ah = data;

    rdma_block_signals();
    if (ah->state != VERBS_AH_PENDING || !make(ah)) {
        g_clear_pointer(&ah->host, ibv_destroy_ah);
        rdma_verbs_release_pd(ah->key.pd);
        g_free(ah);
    }
}

void rdma_verbs_ah_start(VerbsBackend *verbs)
{
    verbs->ah_cache.entries = g_hash_table_new(hash_key, keys_equal);
    verbs->ah_cache.workers =
        g_thread_pool_new(work, NULL, MAX_WORKERS, false, NULL);
}

void rdma_verbs_ah_stop(VerbsBackend *verbs)
{
    g_thread_pool_free(verbs->ah_cache.workers, false, true);
    g_hash_table_destroy(verbs->ah_cache.entries);
}

static bool make_room(VerbsBackend *verbs)
{
    VerbsAhCache *cache = &verbs->ah_cache;
    RdmaDevice *dev = verbs->base.dev;
    VerbsAh *oldest = g_queue_peek_head(&cache->idle);

    if (g_hash_table_size(cache->entries) < dev->limits.max_ah) {
        return true;
    }
    if (oldest) {
        rdma_thread(dev)->stats[RDMA_STAT_ah_cache_evictions]++;
        trace_rdma_verbs_ah_evict(rdma_gid_text(&oldest->route.dgid).text);
        uncache(oldest);
    }
    return oldest;
}

static VerbsAh *add(VerbsQp *vqp, const AhKey *key, const RdmaRoute *route)
{
    VerbsBackend *verbs = vqp->verbs;
    VerbsAh *ah = RDMA_NEW(verbs->base.dev, VerbsAh, 1);

    if (!ah) {
        rdma_qp_fail(vqp->qp, RDMA_EVENT_QP_FATAL);
        return NULL;
    }
    *ah = (VerbsAh){
        .key = *key,
        .verbs = verbs,
        .route = *route,
        .state = VERBS_AH_PENDING,
        .users = 2,
        .cached = true,
        .idle_link.data = ah,
        .pd_link.data = ah,
    };
    g_atomic_rc_box_acquire(key->pd);
    g_queue_push_tail_link(&key->pd->handles, &ah->pd_link);
    g_hash_table_add(verbs->ah_cache.entries, ah);
    rdma_thread(verbs->base.dev)->stats[RDMA_STAT_ah_cache_misses]++;
    trace_rdma_verbs_ah_miss(rdma_gid_text(&route->dgid).text);
    queue_work(ah);
    return ah;
}

VerbsAh *rdma_verbs_ah_get(VerbsQp *vqp, const VerbsGid *source,
                           const RdmaRoute *route)
{
    VerbsBackend *verbs = vqp->verbs;
    VerbsAhCache *cache = &verbs->ah_cache;
    AhKey key = {
        .pd = vqp->qp->pd->backend,
        .source_generation = source->generation,
        .dgid = route->dgid,
        .flow_label = route->flow_label,
        .host_index = source->host_index,
        .service_level = route->service_level,
        .hop_limit = route->hop_limit,
        .traffic_class = rdma_route_dscp_bits(route),
    };
    VerbsAh *ah;

    memcpy(key.dmac, route->dmac, sizeof(key.dmac));
    ah = g_hash_table_lookup(cache->entries, &key);
    if (ah && ah->state != VERBS_AH_PENDING && now_ns(verbs) >= ah->expiry_ns) {
        rdma_thread(verbs->base.dev)->stats[RDMA_STAT_ah_cache_expirations]++;
        uncache(g_steal_pointer(&ah));
    }
    if (ah) {
        rdma_thread(verbs->base.dev)->stats[RDMA_STAT_ah_cache_hits]++;
        trace_rdma_verbs_ah_hit(vqp->qp->number);
        if (!ah->users++) {
            g_queue_unlink(&cache->idle, &ah->idle_link);
        }
        return ah;
    }
    if (make_room(verbs)) {
        return add(vqp, &key, route);
    }
    rdma_verbs_wait_in(vqp, &cache->waiting_for_room);
    return NULL;
}

VerbsAhState rdma_verbs_ah_use(VerbsAh *ah, VerbsQp *vqp, struct ibv_ah **host)
{
    if (ah->state == VERBS_AH_PENDING) {
        rdma_verbs_wait_in(vqp, &ah->waiting);
    }
    *host = ah->host;
    return ah->state;
}

void rdma_verbs_ah_flush_pd(VerbsPd *vpd)
{
    while (vpd->handles.head) {
        uncache(vpd->handles.head->data);
    }
}

void rdma_verbs_ah_flush_source(VerbsBackend *verbs, const VerbsGid *source)
{
    g_autoptr(GList) all = g_hash_table_get_keys(verbs->ah_cache.entries);

    for (GList *each = all; each; each = each->next) {
        VerbsAh *ah = each->data;

        if (ah->key.source_generation == source->generation) {
            uncache(ah);
        }
    }
}
