/*
 * Which of the guest's interfaces each of its addresses is on.
 *
 * The driver binds the addresses of VLANs, macvlans, bridges and bonds as GIDs,
 * but tells the device neither their tags nor their MACs. The guest's own
 * frames show both, and ARP or neighbour discovery comes before any connection.
 * Linux will send from an address on any interface, so the table has an entry
 * for each neighbour.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "eth_interfaces.h"

#include "hw/rdma/core/rdma_port.h"
#include "hw/rdma/util/rdma_state_stream.h"

#define FIRST_VERSION 2
/* A received frame names no GID index, so its lookup uses one of these. */
#define FIRST_INDEX 0
#define LAST_INDEX UINT32_MAX

/* Enough for two tags, and an ARP or neighbour discovery message. */
#define SEEN_BYTES 128

static bool is_upper(const SoftSighting *sighting)
{
    return !sighting->is_nic || sighting->interface.tag_count;
}

static void note_change(SoftInterfaces *table)
{
    bool any_upper = false;

    for (uint32_t i = 0; i < table->count; i++) {
        any_upper |= is_upper(&table->sightings[i]);
    }
    RDMA_STORE(table->any_upper, any_upper);
    RDMA_STORE(table->generation, table->generation + 1);
}

static uint64_t generation_of(SoftInterfaces *table)
{
    return RDMA_LOAD(table->generation) + table->dev->gid_changes;
}

static bool is_same(const SoftSighting *a, const SoftSighting *b)
{
    return rdma_gid_equal(&a->neighbour, &b->neighbour) &&
           rdma_gid_equal(&a->own, &b->own) && a->is_nic == b->is_nic &&
           (a->is_nic || same_mac(a->interface.mac, b->interface.mac)) &&
           roce_same_vlan(&a->interface, &b->interface);
}

/* Evicts other hosts first: a bridge in the guest may forward for many. */
static SoftSighting *least_needed(SoftInterfaces *table)
{
    SoftSighting *oldest[2] = { 0 };

    for (SoftSighting *each = table->sightings;
         each < table->sightings + table->count; each++) {
        SoftSighting **of_kind =
            &oldest[rdma_port_has_gid(table->dev, &each->own)];

        if (!*of_kind || each->used < (*of_kind)->used) {
            *of_kind = each;
        }
    }
    return oldest[false] ?: oldest[true];
}

/* Ignores a tag's priority: an IP socket's says nothing of RDMA's. */
static void record(SoftInterfaces *table, SoftSighting sighting, bool announced)
{
    SoftSighting *place = table->sightings, *end = place + table->count;

    while (place < end && !is_same(place, &sighting)) {
        place++;
    }
    if (place < end && !announced) {
        return;
    }
    if (place == end && table->count == SOFT_MAX_SIGHTINGS) {
        place = least_needed(table);
    } else if (place == end) {
        table->count++;
    }
    sighting.seen = sighting.used = ++table->uses;
    *place = sighting;
    note_change(table);
}

/*
 * Copies the frame's first SEEN_BYTES, or fewer, and returns their number. They
 * go to the end of the buffer, where a sanitizer sees any read past them.
 */
static size_t copy_start(uint8_t *buffer, const struct iovec *iov, int count,
                         size_t skip)
{
    size_t len = 0;

    for (int i = 0; i < count && len < SEEN_BYTES; i++) {
        size_t skipped = MIN(skip, iov[i].iov_len);
        size_t part = MIN(iov[i].iov_len - skipped, SEEN_BYTES - len);

        memcpy(buffer + len, (const uint8_t *)iov[i].iov_base + skipped, part);
        skip -= skipped;
        len += part;
    }
    memmove(buffer + SEEN_BYTES - len, buffer, len);
    return len;
}

void rdma_soft_see_packet(SoftInterfaces *table, const struct iovec *iov,
                          int count, size_t header_bytes)
{
    uint8_t buffer[SEEN_BYTES];
    size_t len = copy_start(buffer, iov, count, header_bytes);
    const uint8_t *frame = buffer + SEEN_BYTES - len;
    size_t offset = roce_network_offset(frame, len);
    SoftSighting sighting = { 0 };
    RoceSighting kind = offset ?
                            roce_addresses_of(frame, len, offset, &sighting.own,
                                              &sighting.neighbour) :
                            ROCE_SAYS_NOTHING;

    if (kind == ROCE_SAYS_NOTHING) {
        return;
    }
    sighting.interface = roce_sender_of(frame, offset);
    sighting.is_nic =
        same_mac(sighting.interface.mac, rdma_port_link(table->dev).mac);
    if (kind == ROCE_ANNOUNCED ?
            rdma_gid_is_unicast(&sighting.own) :
            is_upper(&sighting) &&
                rdma_port_has_gid(table->dev, &sighting.own)) {
        rdma_lock(&table->lock);
        record(table, sighting, kind == ROCE_ANNOUNCED);
        rdma_unlock(&table->lock);
    }
}

/*
 * How well a sighting applies to a neighbour. A sighting of an address in the
 * guest's own subnet may be of the router, so it counts a little. So does any
 * sighting for a multicast group.
 */
static int relevance(const SoftSighting *sighting, const RdmaGid *neighbour)
{
    const uint8_t *own = sighting->own.raw, *other = sighting->neighbour.raw;
    bool ipv4 = rdma_gid_is_ipv4(&sighting->own);

    if (rdma_gid_equal(&sighting->neighbour, neighbour)) {
        return 3;
    }
    if (rdma_gid_is_multicast(neighbour)) {
        return 1;
    }
    return (memcmp(own, other, ipv4 ? RDMA_GID_IPV4_OFFSET + 1 : 4) == 0) +
           (memcmp(own, other, ipv4 ? RDMA_GID_IPV4_OFFSET + 2 : 8) == 0);
}

/* A VLAN repeats the NIC's link-local address, at a later GID index. */
static bool fits_index(const RdmaDevice *dev, const SoftSighting *sighting,
                       uint32_t index)
{
    uint32_t first = 0, count = 0;

    for (uint32_t i = RDMA_GID_TABLE_LEN; i--;) {
        if (rdma_gid_equal(&dev->gids[i], &sighting->own)) {
            first = i;
            count++;
        }
    }
    return count < 2 || (index > first) == (sighting->interface.tag_count > 0);
}

static RDMA_APART void search(SoftInterfaces *table, SoftInterfaceCache *cache)
{
    SoftSighting *found = &cache->found, *best = NULL;
    int best_relevance = 0;

    rdma_lock(&table->lock);
    for (SoftSighting *each = table->sightings;
         each < table->sightings + table->count; each++) {
        int value = rdma_gid_equal(&each->own, &found->own) ?
                        relevance(each, &found->neighbour) :
                        0;

        if ((value > best_relevance ||
             (best && value == best_relevance && each->seen > best->seen)) &&
            fits_index(table->dev, each, cache->gid_index)) {
            best = each;
            best_relevance = value;
        }
    }
    found->interface = best ? best->interface : (RoceInterface) {
        0
    };
    found->is_nic = !best || best->is_nic;
    if (best) {
        best->used = ++table->uses;
    }
    cache->generation = generation_of(table);
    rdma_unlock(&table->lock);
}

static RoceInterface look_up(SoftInterfaces *table, const RdmaGid *own,
                             uint32_t gid_index, const RdmaGid *neighbour,
                             SoftInterfaceCache *cache)
{
    RoceInterface interface = { 0 };

    if (RDMA_LOAD(table->any_upper)) {
        if (cache->generation != generation_of(table) ||
            cache->gid_index != gid_index ||
            !rdma_gid_equal(&cache->found.own, own) ||
            !rdma_gid_equal(&cache->found.neighbour, neighbour)) {
            cache->gid_index = gid_index;
            cache->found.own = *own;
            cache->found.neighbour = *neighbour;
            search(table, cache);
        }
        interface = cache->found.interface;
        if (!cache->found.is_nic) {
            return interface;
        }
    }
    memcpy(interface.mac, rdma_port_link(table->dev).mac, RDMA_MAC_BYTES);
    return interface;
}

/* As on an adapter, a service level is the tag's priority. */
RoceInterface rdma_soft_interface_for(SoftInterfaces *table,
                                      const RdmaRoute *route)
{
    RoceInterface interface =
        look_up(table, &route->sgid, route->sgid_index, &route->dgid,
                &table->threads[rdma_thread_index].sent_from);

    for (unsigned i = 0; i < interface.tag_count && route->service_level; i++) {
        interface.tags[i] &= ~ROCE_TAG_PRIORITY;
        interface.tags[i] |= route->service_level << ROCE_TAG_PRIORITY_SHIFT;
    }
    return interface;
}

bool rdma_soft_has_mac(SoftInterfaces *table, const uint8_t *mac)
{
    bool found = same_mac(mac, rdma_port_link(table->dev).mac);

    if (found || !RDMA_LOAD(table->any_upper)) {
        return found;
    }
    rdma_lock(&table->lock);
    for (uint32_t i = 0; i < table->count && !found; i++) {
        const SoftSighting *each = &table->sightings[i];

        found = !each->is_nic && same_mac(mac, each->interface.mac) &&
                rdma_port_has_gid(table->dev, &each->own);
    }
    rdma_unlock(&table->lock);
    return found;
}

/* Any of the guest's interfaces may have answered the sender's ARP. */
bool rdma_soft_interface_takes(SoftInterfaces *table, const uint8_t *frame,
                               const RocePacket *pkt)
{
    RoceInterface sender = roce_sender_of(frame, pkt->ip_header - frame);
    RoceInterface ours =
        look_up(table, &pkt->dgid, sender.tag_count ? LAST_INDEX : FIRST_INDEX,
                &pkt->sgid, &table->threads[rdma_thread_index].received_on);

    return roce_same_vlan(&sender, &ours) &&
           (same_mac(frame, ours.mac) || rdma_soft_has_mac(table, frame));
}

bool rdma_soft_has_vlan(SoftInterfaces *table, const uint8_t *frame,
                        const RocePacket *pkt)
{
    RoceInterface sender = roce_sender_of(frame, pkt->ip_header - frame);
    bool found = !sender.tag_count;

    rdma_lock(&table->lock);
    for (uint32_t i = 0; i < table->count && !found; i++) {
        const SoftSighting *each = &table->sightings[i];

        found = roce_same_vlan(&sender, &each->interface) &&
                rdma_port_has_gid(table->dev, &each->own);
    }
    rdma_unlock(&table->lock);
    return found;
}

void rdma_soft_serialize_interfaces(SoftInterfaces *table,
                                    RdmaStateStream *stream)
{
    if (stream->version < FIRST_VERSION) {
        table->count = 0;
    } else {
        RDMA_STATE_FIELD(stream, table->uses, INT64_MAX);
        RDMA_STATE_FIELD(stream, table->count, SOFT_MAX_SIGHTINGS);
    }
    for (SoftSighting *each = table->sightings;
         each < table->sightings + table->count; each++) {
        RoceInterface *interface = &each->interface;

        rdma_state_bytes(stream, &each->own, sizeof(each->own));
        rdma_state_bytes(stream, &each->neighbour, sizeof(each->neighbour));
        rdma_state_bytes(stream, interface->mac, sizeof(interface->mac));
        RDMA_STATE_FIELD(stream, interface->tag_count, ROCE_MAX_TAGS);
        for (unsigned i = 0; i < interface->tag_count; i++) {
            RDMA_STATE_FIELD(stream, interface->tags[i], UINT32_MAX);
            rdma_state_check(stream, roce_is_vlan_tag(interface->tags[i]),
                             "VLAN tag");
        }
        RDMA_STATE_FIELD(stream, each->is_nic, true);
        RDMA_STATE_FIELD(stream, each->seen, table->uses);
        RDMA_STATE_FIELD(stream, each->used, table->uses);
    }
    if (stream->error && !stream->saved) {
        table->count = 0;
    }
    note_change(table);
}
