/*
 * The list of counters. Their names are public, and docs/counters.md explains
 * each. They are only for people to read: no behaviour may depend on one.
 *
 * Each thread has its own copy (RdmaThread), so counting takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_COUNTERS_H
#define RDMA_COUNTERS_H

#define RDMA_STATS(X) \
    X(commands) \
    X(completions) \
    X(completions_backlogged) \
    X(completions_failed) \
    X(completions_flushed) \
    X(events) \
    X(events_deferred) \
    X(doorbells_muted) \
    X(stream_timeouts) \
    X(faults_injected) \
    X(qp_failures) \
    X(cq_failures) \
    X(creates_over_budget) \
    X(allocation_failures) \
    X(bad_commands) \
    X(bad_registers) \
    X(bad_doorbells) \
    X(bad_rings) \
    X(bad_wqes) \
    X(bad_local_keys) \
    X(bad_remote_keys) \
    X(bad_dma) \
    X(bad_reentries) \
    X(tx_packets) \
    X(tx_bytes) \
    X(rx_packets) \
    X(rx_bytes) \
    X(tx_super_packets) \
    X(rx_super_packets) \
    X(loopback_packets) \
    X(loopback_bytes) \
    X(fabric_tx_packets) \
    X(fabric_tx_bytes) \
    X(fabric_rx_packets) \
    X(fabric_rx_bytes) \
    X(fabric_lent_bytes) \
    X(fabric_full) \
    X(fabric_wakeups) \
    X(fabric_joins) \
    X(fabric_leaves) \
    X(fabric_failures) \
    X(tx_link_full) \
    X(tx_link_stalls) \
    X(tx_path_full) \
    X(tx_retransmits) \
    X(tx_probes) \
    X(tx_acks) \
    X(tx_rnr_naks) \
    X(tx_sequence_naks) \
    X(tx_error_naks) \
    X(tx_drop_link_down) \
    X(tx_drop_link_stalled) \
    X(tx_drop_no_address) \
    X(tx_drop_over_mtu) \
    X(rx_rnr_naks) \
    X(rx_sequence_naks) \
    X(rx_error_naks) \
    X(rx_duplicate_requests) \
    X(rx_invalid_requests) \
    X(rx_bad_responses) \
    X(rx_missed_responses) \
    X(rx_congestion_marks) \
    X(rx_congestion_notices) \
    X(tx_congestion_notices) \
    X(tx_congestion_pauses) \
    X(rx_drop_malformed) \
    X(rx_drop_icrc) \
    X(rx_drop_opcode) \
    X(rx_drop_pkey) \
    X(rx_drop_qkey) \
    X(rx_drop_no_qp) \
    X(rx_drop_qp_state) \
    X(rx_drop_wrong_peer) \
    X(rx_drop_no_buffer) \
    X(rx_drop_out_of_sequence) \
    X(rx_drop_stale) \
    X(rx_drop_revoked) \
    X(rx_drop_paused) \
    X(rx_drop_ethernet) \
    X(timeouts) \
    X(retries_exhausted) \
    X(duplicate_mac) \
    X(verbs_sends) \
    X(verbs_send_bytes) \
    X(verbs_receives) \
    X(verbs_receive_bytes) \
    X(verbs_errors) \
    X(ah_cache_hits) \
    X(ah_cache_misses) \
    X(ah_cache_evictions) \
    X(ah_cache_expirations) \
    X(pin_cache_hits) \
    X(pin_cache_misses) \
    X(pin_cache_miss_us) \
    X(pin_cache_evictions) \
    X(pin_cache_full) \
    X(tx_drop_unreachable) \
    X(gids_refused) \
    X(gids_missing) \
    X(mux_connections) \
    X(tx_mads) \
    X(rx_mads) \
    X(tx_drop_mads) \
    X(rx_drop_mads)

/* Lower case, so that a search for a counter's name finds its uses. */
typedef enum RdmaStat {
#define RDMA_STAT_ENUM(name) RDMA_STAT_##name,
    RDMA_STATS(RDMA_STAT_ENUM)
#undef RDMA_STAT_ENUM
    RDMA_STAT_COUNT
} RdmaStat;

#endif
