# SPDX-License-Identifier: GPL-2.0-or-later
"""Many busy QPs, and light loss.

A loaded host causes timeouts, so the tests that forbid them use the simulated
clock: test_paths.c and test_recovery.c.
"""

import pytest
from cluster import boot_cluster, losing
from machines import exchange
from perftest_runs import run_perftest
from programs import (check_region, eventually, heap_bytes, moved_by, peers,
                      put_program)

# The guest's kernel and the device each keep one.
ADVERTISED_QPS = 32768 - 2
PACKETS_SENT = {"netdev": "tx_packets", "fabric": "fabric_tx_packets",
                "loopback": "loopback_packets"}


def keep_busy(server, client, count, size, link="netdev"):
    command, = {f"{put_program(guest, 'busy-qps')} {count} {size}"
                for guest in (server, client)}
    with moved_by(client) as moved:
        exchange(server, command, client, f"{command} {server.ipv4}", 1800)
    assert moved[PACKETS_SENT[link]] > count, moved
    assert not moved["retries_exhausted"]


@pytest.mark.threads
def test_busy_qps(cluster):
    keep_busy(*cluster[0][:2], 512, 32768)


@pytest.mark.extended
def test_perftest_on_many_qps(cluster):
    server, client, _ = cluster[0]
    with moved_by(client) as moved:
        run_perftest(server, client, "ib_write_bw -q 1024 -t 16 -D 3", 600)
    assert moved["tx_packets"] > 1024 * 16, moved
    assert not moved["completions_failed"]


@pytest.mark.slow
@pytest.mark.parametrize("link", ["netdev", "fabric", "loopback"])
def test_every_advertised_qp(tmp_path, link):
    device = f"pvrdma,fabric={tmp_path}" if link == "fabric" else "pvrdma"
    loopback = link == "loopback"
    with boot_cluster(*[{}] * (2 - loopback), device=device,
                      options=["-m", "3G", "-accel", "tcg,tb-size=16"]
                      ) as (guests, _):
        server, client = guests[0], guests[-1]
        eventually(lambda: peers(client) == (link == "fabric"))
        keep_busy(server, client, 16, 65536, link)
        before = list(map(heap_bytes, guests))
        keep_busy(server, client, ADVERTISED_QPS // (1 + loopback),
                  8192 if link == "netdev" else 65536, link)
        eventually(lambda: all(heap_bytes(guest) < old + 16 * 10**6
                               for guest, old in zip(guests, before)))


@pytest.mark.threads
@pytest.mark.parametrize("peer", [1, 2], ids=["device", "rxe"])
def test_naks_repair_light_loss(cluster, peer):
    guests, switch = cluster
    with losing(switch, 0.01), moved_by(guests[0]) as moved:
        check_region(12 << 20, guests[peer], guests[0])
    assert moved["tx_retransmits"] > 30, moved
    assert moved["rx_sequence_naks"] > moved["timeouts"], moved
