# SPDX-License-Identifier: GPL-2.0-or-later
"""migration=reconnect, between two RDMA hosts."""

import pytest
from programs import (check_region, eventually, expect_traffic, put_program,
                      rping)
from pvrdma_lab import migration
from pvrdma_lab.files import QEMU
from snapshots import add_snapshot_disk, snapshot
from storage import FIO, NFS, NVME, Protocol, check_fio
from two_hosts import mover

pytestmark = pytest.mark.slow
REGION_BYTES = 4 << 20
LITTLE_LOCKED_MEMORY = ["setpriv", "--bounding-set=-ipc_lock", "prlimit",
                        "--memlock=1048576", str(QEMU)]
# An emulated host is so slow that a connection would not last until its move.
PATIENT_NVME = Protocol(**NVME.scripts | {"attach": NVME.scripts[
    "attach"].replace("nvme connect", "nvme connect --keep-alive-tmo 600")})


@pytest.fixture(scope="module")
def two_rdma_hosts():
    with mover() as moving:
        yield moving


def start(guest, name, command):
    """It outlasts the shell, whose output a move could lose."""
    guest.run(f"rm -f /tmp/{name}.*; ({command}; echo $? >/tmp/{name}.status) "
              f">/tmp/{name}.out 2>&1 </dev/null &")


def output_of(guest, name):
    output = guest.run(f"until [ -s /tmp/{name}.status ]; do sleep 0.5; done; "
                       f"cat /tmp/{name}.out", 400)
    assert guest.run(f"cat /tmp/{name}.status") == "0\n", output
    return output


def expect_refusal(moving, cause, **destination):
    target, uri = moving.destination(**destination)
    assert migration.send(moving.guest, uri)["status"] == "failed"
    assert cause in migration.outcome(target.monitor)["error-desc"]
    target.stop()


def cancel_half_way(moving):
    execute = moving.guest.monitor.execute
    target, uri = moving.destination()
    execute("migrate-set-parameters", **{"max-bandwidth": 1 << 20})
    execute("migrate", uri=uri)
    eventually(lambda: execute("query-migrate").get("ram", {}).get(
        "transferred", 0) > 1 << 20)
    execute("migrate_cancel")
    assert migration.outcome(moving.guest.monitor)["status"] == "cancelled"
    target.stop()


def test_a_process_outlives_refusals_and_a_move(two_rdma_hosts):
    moving, peer = two_rdma_hosts, two_rdma_hosts.peer
    for each in (moving.guest, peer):
        command = f"{put_program(each, 'outlive-move')} {REGION_BYTES}"
    # So that the peer has the first host's MAC for this address too.
    rping("ipv6", moving.guest, peer)
    start(moving.guest, "server", command)
    moving.guest.run("lab-await-listener")
    start(peer, "client", f"{command} {moving.guest.ipv4}")
    eventually(lambda: any(
        qp["type"] == "rc" and qp["state"] == "rts" for qp in
        moving.guest.monitor.execute("query-rdma", qps=True)[0]["qps"]))
    expect_refusal(moving, "locked-memory limit", qemu=LITTLE_LOCKED_MEMORY)
    expect_refusal(moving, "dev-caps-max-qp",
                   properties=",dev-caps-max-qp=100")
    cancel_half_way(moving)
    assert not moving.guest.stats()["qp_failures"]

    moving.move()
    assert output_of(moving.guest, "server") == (
        f"checked {REGION_BYTES} bytes\n")
    output_of(peer, "client")
    for family in ("ipv4", "ipv6"):
        rping(family, moving.guest, peer)
    rping("ipv4", peer, moving.guest)


def test_storage_reconnects_after_each_of_three_moves(two_rdma_hosts):
    moving, peer = two_rdma_hosts, two_rdma_hosts.peer
    protocols = {"nvme": PATIENT_NVME, "nfs": NFS}

    def passes(name):
        return int(moving.guest.run(f"grep -c 'READ: bw=' /tmp/{name}.out; :"))

    def expect_passes():
        """The second has begun after now."""
        for name, before in [(name, passes(name)) for name in protocols]:
            moving.guest.run(
                f"until [ $(grep -c 'READ: bw=' /tmp/{name}.out) -gt "
                f"{before + 1} ]; do [ ! -e /tmp/{name}.status ] || "
                f"{{ cat /tmp/{name}.out; exit 1; }}; sleep 1; done", 400)

    for name, protocol in protocols.items():
        protocol.serve(peer)
        path = protocol.run("attach", moving.guest, peer).split()[-1]
        # Each pass writes other data, so a READ that was left behind shows.
        start(moving.guest, name,
              "until [ -e /tmp/enough ]; do "
              f"{FIO.format(path=path, mebibytes=4)} --iodepth=8 "
              "--randseed=$((seed += 1)) || exit; done")
    for _ in range(3):
        expect_traffic(moving.guest, "verbs_receives", 10)
        moving.move()
        expect_passes()
        assert moving.guest.stats()["qp_failures"] >= len(protocols)
    moving.guest.run("touch /tmp/enough")
    for name, protocol in protocols.items():
        output = output_of(moving.guest, name)
        check_fio(output)
        assert output.count("err= 0") == output.count("err=")
        protocol.run("detach", moving.guest, peer)


def test_a_snapshot_and_a_source_that_goes_on(two_rdma_hosts):
    guest, peer = two_rdma_hosts.guest, two_rdma_hosts.peer
    guest.host.run("touch /host/run/snapshots")
    add_snapshot_disk(guest, "/run/snapshots")
    guest.monitor.seconds = 600
    for command in ("savevm", "loadvm"):
        snapshot(guest, command)
        rping("ipv4", guest, peer)
    # As when a destination fails at the last moment.
    migration.check(migration.send(guest, "file:/run/vm", 20000))
    assert f"{guest.ipv4}/" not in guest.host.run("ip address")
    guest.monitor.execute("cont")
    rping("ipv4", peer, guest)
    check_region(REGION_BYTES, guest, peer)
