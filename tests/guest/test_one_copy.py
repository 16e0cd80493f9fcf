# SPDX-License-Identifier: GPL-2.0-or-later
"""Real guests with fabric-copies=1."""

import signal
from pathlib import Path

import pytest
from cables import boot_pair
from cluster import boot_cluster
from programs import (PROGRAMS, check_kernel, checked_traffic, eventually,
                      expect_traffic, kill, moved_by, peers, rping,
                      run_through_devices, start_traffic)
from pvrdma_lab.migration import migrate
from storage import NVME, NVME_PORT

pytestmark = pytest.mark.threads
slow = pytest.mark.slow
LENT = "fabric_lent_bytes"
SHARED_RAM = ["-m", "1G,slots=1,maxmem=2G", "-machine", "memory-backend=ram",
              "-object", "memory-backend-memfd,id=ram,size=1G"]


def lender(folder, copies=1, ram=SHARED_RAM):
    return {"device": f"pvrdma,fabric={folder},fabric-copies={copies}",
            "options": ram, "tools": True}


def join(pair):
    for guest in pair:
        guest.configure("pvrdma", 9000)
    eventually(lambda: all(peers(guest) == 1 for guest in pair))


def foreign_files(guest):
    """It maps its own RAM for writing, and a peer's only for reading."""
    maps = Path(f"/proc/{guest.process.pid}/maps").read_text()
    return sum(" r--s " in line and "memory-backend-memfd" in line
               for line in maps.splitlines())


@pytest.fixture(scope="module")
def guests(tmp_path_factory):
    each = lender(tmp_path_factory.mktemp("fabric"))
    with boot_cluster(each, each) as (pair, _):
        join(pair)
        yield pair


@pytest.mark.parametrize("program", [
    "check-region", "ibv_rc_pingpong -g 1 -c -n 500 -s 20480"])
def test_program(guests, program):
    with moved_by(guests[1]) as moved:
        run_through_devices(PROGRAMS[program], *guests, devices=guests,
                            link="fabric_")
    assert moved[LENT] > 0.9 * moved["fabric_tx_bytes"]


@slow
def test_nvme(guests):
    run_through_devices(NVME.check, *guests, devices=guests, link="fabric_")
    guests[0].run(f"rm {NVME_PORT}/subsystems/lab")


def test_memory_plug_and_unplug(guests):
    server, client = guests
    with checked_traffic(server, client, LENT):
        server.monitor.execute("object-add", **{
            "qom-type": "memory-backend-memfd", "id": "more", "size": 1 << 27})
        server.monitor.execute("device_add", driver="pc-dimm", id="dimm",
                               memdev="more")
        eventually(lambda: foreign_files(client) == 2)
        expect_traffic(server, LENT)
        server.monitor.execute("device_del", id="dimm")
        server.monitor.wait_for("DEVICE_DELETED")
        server.monitor.execute("object-del", id="more")
        eventually(lambda: foreign_files(client) == 1)
    assert not server.stats()["qp_failures"]


@slow
def test_migration(guests):
    with checked_traffic(*guests, LENT):
        for guest in guests:
            migrate(guest, 600)
            expect_traffic(guest, LENT)
    assert list(map(foreign_files, guests)) == [1, 1]


@slow
def test_reset(guests):
    server, client = guests
    shells = start_traffic("ib_read_bw -s 1048576 -D 100 -t 4", server, client,
                           LENT)
    server.monitor.execute("system_reset")
    server.wait_for_boot()
    kill(shells[1])
    join(guests)
    PROGRAMS["check-region"](*guests)


def test_killed_peer(guests):
    """Last, as it ends one of the guests."""
    server, client = guests
    _, reading = start_traffic("ib_read_bw -s 1048576 -D 100 -t 4", server,
                               client, LENT)
    server.process.send_signal(signal.SIGKILL)
    eventually(lambda: peers(client) == foreign_files(client) == 0)
    kill(reading)
    rping("ipv4", client, client)
    check_kernel(client)


@slow
@pytest.mark.parametrize("other", [{"copies": 2}, {"ram": []}], ids=str)
def test_peer_that_does_not_lend(tmp_path, other):
    with boot_pair("stream", lender(tmp_path),
                   lender(tmp_path, **other)) as pair:
        join(pair)
        PROGRAMS["check-region"](*pair)
        asked = "ram" in other
        assert [guest.stats()[LENT] > 0 for guest in pair] == [asked, False]
        assert list(map(foreign_files, pair)) == [0, asked]
        assert ("copied twice" in pair[1].log.read_text()) == asked
