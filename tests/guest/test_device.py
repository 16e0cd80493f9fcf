# SPDX-License-Identifier: GPL-2.0-or-later
"""The device as part of a machine: its port, resets, and what it refuses."""

import re
import signal
import subprocess
from pathlib import Path

import pytest
from cables import boot_pair
from programs import (PROGRAMS, asleep, check_region, checked_traffic,
                      engine_file, kill, live_objects, rping, start_capture,
                      start_traffic)

FUNCTION = "/sys/bus/pci/devices/0000:00:10.1"
PORT = "/sys/class/infiniband/*/ports/1"
WRITES = "ib_write_bw -F -x 1 -s 1048576 -t 4 -q 2 -D 100"


@pytest.fixture
def guests(two_devices):
    for guest in two_devices:
        guest.configure("pvrdma", 1500)
    return two_devices


@pytest.mark.parametrize("mtu, active", [(1500, 1024), (9000, 4096)])
def test_devinfo(two_devices, mtu, active):
    guest = two_devices[0]
    guest.configure("pvrdma", mtu)
    info = dict(re.findall(r"(\w+):\s+(\S+)", guest.run("ibv_devinfo -v")))
    assert info["state"] == "PORT_ACTIVE"
    assert info["active_mtu"] == str(active)
    assert info["node_guid"] == "5054:00ff:fe00:0001"
    assert int(info["max_qp"]) >= 16384
    assert guest.run(f"ls {FUNCTION}/msi_irqs | wc -l") == "3\n"


def test_set_link_raises_port_events(guests):
    guest = guests[0]
    watcher = guest.start("exec ibv_asyncwatch")
    guest.run("until ls -l /proc/$(pidof ibv_asyncwatch)/fd 2>&1 | "
              "grep -q infinibandevent; do sleep 0.1; done")
    for up, state in ((False, "DOWN"), (True, "ACTIVE")):
        guest.monitor.execute("set_link", name="net0", up=up)
        guest.run(f"until grep -q {state} {PORT}/state; do sleep 0.1; done")
    rping("ipv4", *guests)
    guest.run("killall ibv_asyncwatch")
    assert re.findall(r"IBV_EVENT_PORT_\w+", watcher.wait(30).output) == [
        "IBV_EVENT_PORT_ERR", "IBV_EVENT_PORT_ACTIVE"]


def test_driver_reload(guests):
    guest = guests[0]
    guest.run("rmmod vmw_pvrdma")
    assert not any(live_objects(guest).values())
    guest.configure("pvrdma", 1500)
    rping("ipv4", *guests)


def test_no_address_races_with_the_default_gid(guests):
    """The lab promises GID indices, which an early address would shift."""
    guest = guests[0]
    before_loading = guest.run(
        "modprobe() { sleep 2; ip -o address show dev eth0; echo loading; "
        f"/busybox/modprobe $1; }}; set pvrdma {guest.number} 1500; "
        ". $(which lab-network)")
    assert before_loading.split() == ["loading"]
    guest.run("until ip address show dev eth0 | grep fe80; do sleep 0.1; done")
    gids = guest.run("cd /sys/class/infiniband/*/ports/1/gids; cat 0 1 2 3")
    assert [gid[:4] for gid in gids.split()] == [
        "fe80", "0000", "2001", "0000"]


def test_killed_processes_leave_nothing(guests):
    before = list(map(live_objects, guests))
    kill(*start_traffic(WRITES, *guests))
    assert list(map(live_objects, guests)) == before


def test_stream_survives_a_stop_while_it_is_full(guests):
    server, client = guests
    shells = start_traffic(WRITES, server, client)
    for _ in range(15):
        server.process.send_signal(signal.SIGSTOP)
        try:
            client.run("sleep 0.05")
            client.monitor.execute("stop")
            client.monitor.execute("cont")
        finally:
            server.process.send_signal(signal.SIGCONT)
        client.run("sleep 0.1")
    kill(*shells)
    assert server.stats()["rx_drop_icrc"] == 0
    rping("ipv4", *guests)


def test_ethernet_shares_a_busy_tcp_stream():
    """TCP takes parts of frames, which no other frame may come between."""
    with boot_pair("tcp") as (server, client):
        for guest in (server, client):
            guest.configure("pvrdma", 9000)
        shells = start_traffic(WRITES, server, client)
        assert " 0% packet loss" in client.run(
            f"ping -q -c 50 -i 0.02 -s 8000 {server.ipv4}")
        kill(*shells)
        stats = server.stats()
        assert stats["rx_drop_icrc"] == stats["rx_drop_malformed"] == 0
        assert client.stats()["tx_link_full"] > 0


def test_reboot_under_traffic(guests):
    server, client = guests
    shells = start_traffic(WRITES, server, client)
    server.monitor.execute("system_reset")
    server.wait_for_boot()
    kill(shells[1])
    assert server.stats()["live_qps"] == 0
    server.configure("pvrdma", 1500)
    rping("ipv4", *guests)


def test_sleep_keeps_connections(guests):
    server, client = guests
    with checked_traffic(server, client), asleep(server):
        client.run("sleep 1")
    rping("ipv4", server, client)
    rping("ipv4", client, server)


def test_region_of_many_page_tables(guests):
    """One page table covers 2 MiB."""
    check_region(17 << 20, *guests)


def test_runs_in_the_sandbox(guests):
    """As the lab starts every QEMU."""
    rping("ipv4", *guests)
    for task in Path(f"/proc/{guests[0].process.pid}/task").iterdir():
        assert "Seccomp:\t2" in (task / "status").read_text()


def test_tshark_decodes_our_traffic(guests, tmp_path):
    capture = tmp_path / "roce.pcap"
    monitor = guests[0].monitor
    start_capture(guests[0], capture, position="head")
    for program in ("rping ipv4", "rping ipv6", "udaddy",
                    "ib_atomic_lat -n 20", "ib_send_bw -n 200 -s 10000",
                    "ib_atomic_bw -n 200 -A CMP_AND_SWAP"):
        PROGRAMS[program](*guests)
    monitor.execute("object-del", id="dump")

    def shown(display_filter, *fields):
        return subprocess.run(
            ["tshark", "-r", capture, "-Y", display_filter, "-T", "fields",
             "-o", "ip.check_checksum:TRUE",
             "-o", "udp.ignore_ipv6_zero_checksum:TRUE",
             *(f"-e{field}" for field in fields)],
            check=True, text=True, capture_output=True).stdout.splitlines()

    assert not shown("udp.port == 4791 && (_ws.malformed || !infiniband || "
                     "_ws.expert.severity >= warning)",
                     "frame.number", "_ws.col.Info", "_ws.expert.message")
    assert set(map(int, shown("infiniband", "infiniband.bth.opcode"))) >= {
        0, 1, 2, 4, 6, 7, 8, 12, 13, 14, 15, 17, 18, 19, 20, 100}
    assert len(set(shown("infiniband", "ip.src", "ipv6.src"))) == 4


def test_iommu_then_losing_the_netdev():
    machine = {"options": ["-device", "intel-iommu", "-smp", "2"],
               "kernel_arguments": "intel_iommu=on iommu.strict=1"}
    with boot_pair("stream", first=machine) as (guest, peer):
        for each in (guest, peer):
            each.configure("pvrdma", 9000)
        assert guest.run(f"cat {FUNCTION}/iommu_group/type").startswith("DMA")
        # Each run gets the last one's addresses, for different pages.
        for _ in range(3):
            rping("ipv4", guest, peer, size=60000)
            rping("ipv4", peer, guest, size=60000)
        assert guest.stats()["bad_dma"] == 0

        guest.monitor.execute("netdev_del", id="net0")
        guest.run(f"until grep -q DOWN {PORT}/state; do sleep 0.1; done")


def test_engine_takes_none_of_qemus_signals(guests):
    status = engine_file(guests[0], "status")
    blocked = int(re.search(r"SigBlk:\s+(\w+)", status)[1], 16)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGCONT):
        assert blocked >> (number - 1) & 1
    assert not blocked >> (signal.SIGSEGV - 1) & 1
