# SPDX-License-Identifier: GPL-2.0-or-later
"""Churn, changing addresses, congestion, and the soak."""

import contextlib
import os
import time

import pytest
from cluster import boot_cluster, injecting
from programs import (PROGRAMS, check_kernel, checked_traffic, descriptors,
                      eventually, expect_traffic, heap_bytes, kill,
                      live_objects, moved_by, pingpong, start_traffic)
from served import MTU
from storage import NVME, NVME_PORT

pytestmark = pytest.mark.slow
GIDS = "/sys/class/infiniband/*/ports/1/gids"


@pytest.fixture(scope="module")
def four():
    with boot_cluster({}, {}, {}, {}) as booted:
        yield booted


def test_every_gid_index(four):
    server, client = four[0][:2]
    for guest in (server, client):
        guest.run(f"ip address add 192.0.2.{100 + guest.number}/24 dev eth0; "
                  f"ip address add 2001:db8::a:{guest.number}/64 dev eth0")
    listing = f"cd {GIDS} && grep -l '[1-9a-f]' $(seq 0 15) 2>&-; true"
    eventually(lambda: all(len(guest.run(listing).split()) == 5
                           for guest in (server, client)))
    for index in server.run(listing).split():
        pingpong(f"ibv_rc_pingpong -g {index} -c -n 20", server, client)


def test_addresses_come_and_go_under_traffic(four):
    server, client = four[0][:2]
    with checked_traffic(server, client):
        for guest in (server, client):
            guest.run("set -e; for i in $(seq 200 215); do "
                      "for how in add del; do "
                      "ip address $how 192.0.2.$i/32 dev eth0; "
                      "ip address $how 2001:db8::b:$i/128 dev eth0; "
                      "done; done")


def connect_and_disconnect(server, client, batches):
    serving = server.start(f"exec cmtime -b {server.ipv4} >/dev/null", 900)
    server.run("lab-await-listener")
    output = client.run(f"for i in $(seq {batches}); do "
                        f"cmtime -s {server.ipv4} -c 100 || exit; done", 900)
    server.run("killall cmtime")
    serving.wait(60)
    assert output.count("disconnect ") == batches, output
    assert "error" not in output and "fail" not in output, output


def kill_under_traffic(server, client, counter="rx_bytes"):
    kill(*start_traffic("ib_read_bw -F -x 1 -s 262144 -t 8 -q 4 -D 100",
                        server, client, counter.replace("rx", "tx")))


def test_churn_leaves_nothing(four):
    guests = four[0][:2]
    before = [live_objects(guest) for guest in guests]
    connect_and_disconnect(*guests, batches=10)
    kill_under_traffic(*guests)
    memory = [heap_bytes(guest) for guest in guests]
    with moved_by(guests[1]) as moved:
        connect_and_disconnect(*guests, batches=100)
    assert moved["commands"] > 10000 * 5
    for _ in range(5):
        kill_under_traffic(*guests)
        kill_under_traffic(*reversed(guests))
    eventually(lambda: [live_objects(guest) for guest in guests] == before)
    # Less than half of what 10,000 leaked QPs would take.
    for guest, old in zip(guests, memory):
        assert heap_bytes(guest) - old < 5 * 10**6


@pytest.mark.parametrize("marking", [0, 0.01])
def test_three_senders_into_one(four, marking):
    (receiver, *senders), _ = four
    marks = {"fault": "ecn", "direction": "out", "probability": marking}
    before = [guest.stats() for guest in senders]
    command = "ib_write_bw -F -x 1 -s 1048576 -t 16 -D 100 -p 1800"
    receiver.run("; ".join(
        f"({command}{guest.number} >/dev/null 2>&1 &)" for guest in senders))
    receiver.run("until [ $(cat /proc/net/tcp* | grep -c ' 0A ') = 3 ]; "
                 "do sleep 0.1; done")
    shells = [guest.start(f"exec {command}{guest.number} {receiver.ipv4}")
              for guest in senders]
    try:
        with contextlib.ExitStack() as during:
            for guest in senders if marking else []:
                during.enter_context(injecting(guest, marks))
            during.enter_context(checked_traffic(receiver, senders[0]))
            for guest in senders * 10:
                expect_traffic(guest, "tx_bytes", 5 * 10**6)
        after = [guest.stats() for guest in senders]
    finally:
        for guest in (*senders, receiver):
            guest.run("killall -q -KILL ib_write_bw || true")
        for shell in shells:
            shell.wait(60)
    for old, new in zip(before, after):
        assert new["retries_exhausted"] == old["retries_exhausted"]
        for name in ("rx_congestion_notices", "tx_congestion_pauses"):
            assert (new[name] > old[name]) == bool(marking)


def soak_round(server, client, counter):
    with checked_traffic(server, client, counter):
        for guest in (server, client):
            for up in (False, True):
                guest.monitor.execute("set_link", name="net0", up=up)
                guest.run("sleep 0.2")
            expect_traffic(server, counter)
    for program in ("ibv_srq_pingpong -g 1 -c -n 200 -e", "rping ipv4",
                    "ib_atomic_bw -n 200 -R", "udaddy"):
        PROGRAMS[program](server, client)
    # A target's listener does not outlast its driver.
    server.run(f"cd {NVME_PORT}/subsystems 2>&- || exit 0; "
               "rm lab && ln -s ../../../subsystems/lab lab")
    NVME.check(server, client, mebibytes=4)
    connect_and_disconnect(server, client, batches=2)
    kill_under_traffic(server, client, counter)
    # This reloads the driver.
    client.configure("pvrdma", MTU)


@pytest.mark.soak
def test_soak(tmp_path):
    """The first guest has one peer on the same-host link, and one not."""
    end = time.monotonic() + 60 * float(os.environ.get("SOAK_MINUTES", 30))
    near = {"device": f"pvrdma,fabric={tmp_path}"}
    # TCG's tables grow until its buffer is full, which this soon is.
    options = ["-accel", "tcg,tb-size=32"]
    used = []
    with boot_cluster(near, near, {}, tools=True, options=options) as booted:
        guests = booted[0]
        while time.monotonic() < end or len(used) < 4:
            for peer, counter in zip(guests[1:],
                                     ("fabric_rx_bytes", "rx_bytes")):
                soak_round(guests[0], peer, counter)
                soak_round(peer, guests[0], counter)
            eventually(lambda: guests[0].stats()["fabric_joins"] ==
                       guests[0].stats()["fabric_leaves"] + 1)
            used.append([(heap_bytes(guest) // 1024, descriptors(guest))
                         for guest in guests])
            print(f"Round {len(used)}: (KiB, descriptors) {used[-1]}")
        for guest in guests:
            check_kernel(guest)
    for rounds in zip(*used):
        memory, files = zip(*rounds)
        half = len(rounds) // 2
        assert max(memory[half:]) < max(memory[:half]) + 4096
        assert max(files[half:]) <= max(files[:half])
