# SPDX-License-Identifier: GPL-2.0-or-later
"""Real guests on the same-host link, and its giving way to the netdev."""

import signal

import pytest
from cables import boot_pair
from programs import (PROGRAMS, check_kernel, eventually,
                      expect_engine_to_sleep, expect_traffic, peers, rping,
                      run_through_devices)
from storage import NVME, NVME_PORT

pytestmark = pytest.mark.threads
QUICK = ["ibv_rc_pingpong -g 1 -c -n 200 -e",
         "ibv_srq_pingpong -g 1 -c -n 200",
         "ibv_ud_pingpong -g 1 -c -n 200 -s 1000", "rping ipv6", "udaddy",
         "ib_write_lat -n 20", "ib_atomic_bw -n 200 -R",
         "check-region"]


def on_fabric(folder):
    return {"device": f"pvrdma,fabric={folder}", "tools": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fabric")


@pytest.fixture(scope="module")
def booted(folder):
    with boot_pair("stream", on_fabric(folder), on_fabric(folder)) as pair:
        for guest in pair:
            guest.configure("pvrdma", 9000)
        yield pair


@pytest.fixture
def guests(booted):
    eventually(lambda: all(peers(guest) == 1 for guest in booted))
    return booted


def run_on_rings(check, guests):
    before = [guest.stats()["tx_packets"] for guest in guests]
    run_through_devices(check, *guests, devices=guests, link="fabric_")
    assert [guest.stats()["tx_packets"] for guest in guests] == before


@pytest.mark.parametrize("program", [
    name if name in QUICK else pytest.param(name, marks=pytest.mark.slow)
    for name in PROGRAMS])
def test_program(guests, program):
    run_on_rings(PROGRAMS[program], guests)


def test_nvme(guests):
    run_on_rings(NVME.check, guests)
    guests[0].run(f"rm {NVME_PORT}/subsystems/lab")


def test_idle_thread_never_wakes(guests):
    rping("ipv4", *guests)
    expect_engine_to_sleep(guests[0])


def start_checked_traffic(server, client):
    command = f"rping -V -S 60000 -a {server.ipv4}"
    shells = [server.start(f"exec {command} -s")]
    server.run("lab-await-listener")
    shells.append(client.start(f"exec {command} -c"))
    expect_traffic(server, "fabric_rx_bytes")
    return shells


def test_connection_lives_through_leaving_and_returning(guests, folder):
    server, client = guests
    failures = [guest.stats()["qp_failures"] for guest in guests]
    shells = start_checked_traffic(server, client)
    name = folder / "52:54:00:00:00:01"
    # With its name taken, the server cannot come back until we let it.
    server.monitor.execute("stop")
    name.touch(exist_ok=False)
    server.monitor.execute("cont")
    expect_traffic(server, "rx_bytes")
    name.unlink()
    expect_traffic(server, "fabric_rx_bytes")
    assert [guest.stats()["qp_failures"] for guest in guests] == failures
    for guest in guests:
        guest.run("killall -q rping || true")
    for shell in shells:
        assert "mismatch" not in shell.wait(60).output


def test_killed_peer(guests):
    """Last, as it ends one of the guests."""
    server, client = guests
    _, calling = start_checked_traffic(server, client)
    server.process.send_signal(signal.SIGKILL)
    eventually(lambda: peers(client) == 0)
    client.run("killall -q -KILL rping || true")
    assert "mismatch" not in calling.wait(60).output
    rping("ipv4", client, client)
    check_kernel(client)


@pytest.mark.slow
def test_peer_without_the_option(tmp_path):
    with boot_pair("stream", on_fabric(tmp_path)) as pair:
        for guest in pair:
            guest.configure("pvrdma", 9000)
        run_through_devices(PROGRAMS["rping ipv4"], *pair, devices=pair)
    assert not list(tmp_path.iterdir())
