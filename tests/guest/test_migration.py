# SPDX-License-Identifier: GPL-2.0-or-later
"""Live migration, pauses and snapshots, with connections alive."""

import contextlib
import socket

import pytest
from bare import bare_machine
from cluster import boot_cluster
from programs import (check_kernel, checked_traffic, eventually,
                      expect_traffic, moved_by, rping)
from pvrdma_lab.errors import LabError
from pvrdma_lab.migration import migrate, outcome, send
from pvrdma_lab.monitor import Monitor
from snapshots import add_snapshot_disk, snapshot
from storage import FIO, NFS, NVME, ONE_AT_A_TIME, can_resend, check_fio

slow = pytest.mark.slow
# A busy emulated guest dirties its memory nearly as fast as it can be sent.
DOWNTIME_MS = 600
CONNECTION_TROUBLE = ("error recovery", "Reconnecting", "not responding",
                      "failed with status", "not free")


@pytest.fixture(scope="module")
def guests(cluster):
    for guest in cluster[0]:
        check_kernel(guest)
        guest.run("dmesg -c")
    return cluster[0]


@contextlib.contextmanager
def verifying_fio(target, initiator):
    """Passes over NVMe-oF and NFS in turn, until the block ends."""
    with NVME.attached(target, initiator) as disk, \
            NFS.attached(target, initiator) as file:
        options = "" if can_resend(initiator) else ONE_AT_A_TIME
        passes = " && ".join(
            FIO.format(path=path, mebibytes=8)
            + f" --randrepeat=0 {options} | grep -e err= -e READ:"
            for path in (disk, file))
        shell = initiator.start(
            f"set -o pipefail; rm -f /tmp/enough; "
            f"while {passes} || exit; [ ! -e /tmp/enough ]; do :; done", 900)
        try:
            yield
        finally:
            initiator.run("touch /tmp/enough")
            result = shell.wait(300)
        check_fio(result.check())
    messages = initiator.run("dmesg")
    assert not [text for text in CONNECTION_TROUBLE if text in messages]


def move_under_load(mover, peer, serves, times):
    server, client = (mover, peer) if serves else (peer, mover)
    with verifying_fio(server, client), checked_traffic(server, client):
        for _ in range(times):
            migrate(mover, DOWNTIME_MS)
            expect_traffic(mover, "rx_bytes")
            assert mover.stats()["qp_failures"] == 0


def test_one_move_under_load(guests):
    move_under_load(guests[0], guests[2], serves=False, times=1)


@slow
@pytest.mark.parametrize("role", ["server", "client"])
@pytest.mark.parametrize("peer", ["device", "rxe"])
def test_twenty_moves_under_load(guests, peer, role):
    move_under_load(guests[0], guests[1 if peer == "device" else 2],
                    serves=role == "server", times=20)


def test_data_is_whole_after_stops(guests):
    server, client, _ = guests
    with checked_traffic(server, client):
        for guest in (server, client) * 3:
            guest.monitor.execute("stop")
            guest.monitor.execute("cont")
            expect_traffic(guest, "rx_bytes")


def test_pingpong_outlasts_a_stop(guests):
    """Each end's Ethernet frames must not block its netdev meanwhile."""
    server, client, _ = guests
    command = "ibv_rc_pingpong -g 1 -n 1000000000"
    shells = [server.start(f"exec {command}")]
    server.run("until grep -q ':4853 .* 0A ' /proc/net/tcp*; do :; done")
    shells.append(client.start(f"exec {command} {server.ipv4}"))
    expect_traffic(server, "rx_bytes")
    # Stopped at the wrong moment, the server leaves the client only waiting.
    writes = "ib_write_bw -F -x 1 -p 4000 -D 100 -u 14"
    shells.append(server.start(f"exec {writes}"))
    server.run("until grep -q ':0FA0 .* 0A ' /proc/net/tcp*; do :; done")
    shells.append(client.start(f"exec {writes} {server.ipv4}"))
    expect_traffic(server, "rx_bytes", 5 * 10**7)
    with moved_by(client) as theirs:
        server.monitor.execute("stop")
        with moved_by(server) as ours:
            client.run(f"ping -c 5 -w 5 {server.ipv4}; sleep 0.1")
        server.monitor.execute("cont")
        server.run("killall -KILL ib_write_bw")
    client.run("killall -q -KILL ib_write_bw || true")
    expect_traffic(server, "completions", 1000)
    for guest in (server, client):
        guest.run("killall -KILL ibv_rc_pingpong")
    for shell in shells:
        shell.wait(60)
    assert ours["tx_rnr_naks"] > 10 and theirs["rx_rnr_naks"] > 10
    assert ours["completions"] == ours["events"] == ours["rx_bytes"] == 0


@slow
def test_failed_and_cancelled_moves_leave_the_source_running(guests, tmp_path):
    mover, peer, _ = guests
    uri = f"unix:{tmp_path}/socket"
    with checked_traffic(peer, mover):
        # QEMU has stopped the guest by the time it waits for the go-ahead.
        pause = {"capability": "pause-before-switchover"}
        mover.monitor.execute("migrate-set-capabilities",
                              capabilities=[pause | {"state": True}])
        mover.monitor.execute("migrate", uri=f"file:{tmp_path}/state")
        eventually(lambda: mover.monitor.execute("query-migrate")["status"]
                   == "pre-switchover")
        mover.monitor.execute("migrate_cancel")
        assert outcome(mover.monitor)["status"] == "cancelled"
        mover.monitor.execute("migrate-set-capabilities",
                              capabilities=[pause | {"state": False}])
        expect_traffic(mover, "rx_bytes")

        target = mover.launch("-incoming", uri, "-global",
                              "pvrdma.dev-caps-max-qp=100")
        try:
            Monitor(target.connections[0])
            send(mover, uri)
            assert target.process.wait(60) == 1
        finally:
            target.stop()
        assert "saved with dev-caps-max-qp=32768" in mover.log.read_text()
        mover.monitor.execute("cont")


def test_post_copy_is_refused(guests, tmp_path):
    monitor = guests[0].monitor
    postcopy = {"capability": "postcopy-ram"}
    monitor.execute("migrate-set-capabilities",
                    capabilities=[postcopy | {"state": True}])
    with socket.create_server(f"{tmp_path}/socket", family=socket.AF_UNIX):
        sent = send(guests[0], f"unix:{tmp_path}/socket")
    monitor.execute("migrate-set-capabilities",
                    capabilities=[postcopy | {"state": False}])
    assert "turn postcopy-ram off" in sent["error-desc"]


@slow
def test_through_a_file(guests, tmp_path):
    """Its peer is stopped too, as a VM that has left keeps nothing alive."""
    mover, peer, _ = guests
    uri = f"file:{tmp_path}/state"
    with checked_traffic(peer, mover):
        peer.monitor.execute("stop")
        assert send(mover, uri)["status"] == "completed"
        target = mover.launch("-incoming", uri)
        monitor = Monitor(target.connections[0])
        assert outcome(monitor)["status"] == "completed"
        mover.move_to(target, monitor)
        peer.monitor.execute("cont")


@slow
def test_same_host_link_returns_after_each_move(tmp_path):
    device = {"device": f"pvrdma,fabric={tmp_path}"}
    with boot_cluster(device, device) as ((mover, peer), _):
        with checked_traffic(peer, mover, "fabric_rx_bytes"):
            for _ in range(3):
                migrate(mover, DOWNTIME_MS)
                expect_traffic(mover, "fabric_rx_bytes")
            # As if on another host.
            migrate(mover, DOWNTIME_MS, "-set",
                    f"device.rdma0.fabric={tmp_path}/elsewhere")
            expect_traffic(mover, "rx_bytes")
            assert mover.stats()["fabric_joins"] == 0
            migrate(mover, DOWNTIME_MS)


@pytest.mark.parametrize("together", [pytest.param(False, marks=slow), True])
def test_snapshots(tmp_path, together):
    device = {"device": "pvrdma,loadvm-keeps-connections="
                        + ("on" if together else "off")}
    with boot_cluster(device, device, options=["-m", "512M"]) as (pair, _):
        server, client = pair
        for guest in pair:
            disk = tmp_path / f"{guest.number}.qcow2"
            disk.touch()
            add_snapshot_disk(guest, disk)
        if together:
            with checked_traffic(server, client):
                for command in ("savevm", "loadvm"):
                    for guest in pair:
                        guest.monitor.execute("stop")
                    for guest in pair:
                        snapshot(guest, command)
                    for guest in pair:
                        guest.monitor.execute("cont")
                    expect_traffic(server, "rx_bytes")
            return
        command = f"rping -V -a {server.ipv4}"
        server.start(f"exec {command} -s >/dev/null 2>&1")
        server.run("lab-await-listener")
        calling = client.start(f"exec {command} -c")
        expect_traffic(client, "rx_packets", 100)
        snapshot(client, "savevm")
        expect_traffic(client, "rx_packets", 100)
        with moved_by(client) as moved:
            snapshot(client, "loadvm")
            eventually(lambda: client.stats()["completions_flushed"])
        assert moved["qp_failures"] == 1
        client.run("killall -q -KILL rping || true")
        assert "mismatch" not in calling.wait(60).output
        server.run("killall -q -KILL rping || true")
        rping("ipv4", client, server)


def test_a_stream_that_is_cut_short_is_called_truncated(tmp_path):
    with bare_machine() as bare:
        bare.monitor.execute("migrate", uri=f"file:{tmp_path}/whole")
        assert outcome(bare.monitor)["status"] == "completed"
    stream = (tmp_path / "whole").read_bytes()
    # The format's version, no adapter, then dev-caps-max-mr-size.
    start = stream.index(b"\5\0\x80\x80\x80\x80\4", stream.index(b"1/pvrdma"))
    for end in (start - 3, start - 1, start, start + 1, start + 30):
        (tmp_path / "cut").write_bytes(stream[:end])
        with bare_machine("-incoming", "defer") as bare:
            with contextlib.suppress(LabError):
                bare.monitor.execute("migrate-incoming",
                                     uri=f"file:{tmp_path}/cut")
            assert bare.process.wait(60) == 1
            assert "the state is truncated" in bare.log.read_text()
