# SPDX-License-Identifier: GPL-2.0-or-later
"""Debian's own QEMU, with pvrdma-server's devices."""

import signal

import pytest
from cluster import SOFT_ROCE
from libraries import run_mpi, run_rdma_core_suite
from machines import ServedGuest
from programs import (PROGRAMS, check_region, checked_traffic, eventually,
                      moved_by, perftest, rping, run_through_devices)
from provider import QUICK_CHECKS, check_local_verbs, check_verbs
from pvrdma_lab.guest import shared_ram
from served import (MTU, boot_on, running_server, served, stock_qemu,
                    stopping)
from storage import NVME

slow, extended = pytest.mark.slow, pytest.mark.extended
QUICK = ["rping ipv4", "check-region", "udaddy",
         "ibv_rc_pingpong -g 1 -c -n 200 -e"]


@pytest.fixture(scope="module")
def server():
    with running_server() as running:
        yield running


@pytest.fixture(scope="module")
def guests(server):
    """The server's, trapped and polled; then our QEMU, and Soft-RoCE."""
    uplink = {"netdev": server.netdev, "tools": True}
    with boot_on(server, served(server, 1, tools=True),
                 served(server, 2, {"doorbells": "polled"}, tools=True),
                 uplink, uplink | SOFT_ROCE) as booted:
        yield booted


def through_devices(check, *ends):
    in_server = all(isinstance(guest, ServedGuest) for guest in ends)
    run_through_devices(check, *ends, link="fabric_" * in_server,
                        devices=[guest for guest in ends if guest.has_device])


@pytest.fixture(params=["served", "our QEMU", "rxe client",
                        pytest.param("rxe server", marks=slow)])
def ends(request, guests):
    first, second, ours, rxe = guests
    return {"served": (first, second), "our QEMU": (first, ours),
            "rxe client": (first, rxe), "rxe server": (rxe, first)
            }[request.param]


@pytest.mark.threads
@pytest.mark.parametrize("program", [
    name if name in QUICK else pytest.param(name, marks=slow)
    for name in PROGRAMS])
def test_program(ends, program):
    through_devices(PROGRAMS[program], *ends)


def test_extended_provider(ends):
    check_verbs([name for name in QUICK_CHECKS if name != "rereg"], *ends)


def test_extended_provider_without_a_peer(guests):
    check_local_verbs(guests[0])
    check_verbs(["rereg"], *guests[:2])


def test_rdma_between_its_vms_is_copied_once(guests):
    with moved_by(guests[0]) as first, moved_by(guests[1]) as second:
        check_region(30000000, *guests[:2])
    assert first["fabric_lent_bytes"] + second["fabric_lent_bytes"] > 59000000
    assert not first["tx_packets"] + second["tx_packets"]


def test_monitor_says_what_qemu_does(server, guests):
    def shape(value):
        if isinstance(value, dict):
            return {name: shape(each) for name, each in value.items()
                    if name not in ("failures", "waits-for")}
        return list(map(shape, value)) if isinstance(value, list) \
            else type(value)

    def lines(monitor):
        text = monitor.execute("human-monitor-command",
                               **{"command-line": "info rdma"})
        return [line.split()[0] for line in text.splitlines()[1:9]]

    first, _, ours, _ = guests
    with checked_traffic(first, ours):
        assert (shape(server.monitor.execute("query-rdma")[0])
                == shape(ours.monitor.execute("query-rdma")[0]))
        assert lines(server.monitor) == lines(ours.monitor)
    assert set(first.stats()) == set(ours.stats())


@extended
def test_nvme(ends):
    through_devices(lambda *both: NVME.check(*both, 8), *ends)


@slow
def test_mpi(guests):
    run_mpi([guests[0], *guests[2:]])
    run_mpi(guests[:2], link="fabric_")


@slow
def test_rdma_core_suite(guests):
    run_rdma_core_suite(guests[0])


@extended
def test_vms_come_and_go(server, guests):
    def rejoin(guest):
        guest.wait_for_boot()
        guest.configure("pvrdma", MTU)
        check_region(3000000, guests[2], guest)

    arguments = served(server, 5)
    with checked_traffic(*guests[:2], counter="fabric_rx_bytes"):
        for end in (signal.SIGKILL, signal.SIGTERM):
            with stopping(ServedGuest(5, server.folder, **arguments)) as guest:
                rejoin(guest)
                guest.monitor.execute("system_reset")
                rejoin(guest)
                guest.process.send_signal(end)
                guest.process.wait()
        server.monitor.execute("device_del", id="node5")
        server.monitor.wait_for("DEVICE_DELETED")
    assert not list(server.folder.glob("node5.*"))


@extended
def test_frozen_qemu_holds_back_only_itself(guests):
    first, second, ours, _ = guests
    second.process.send_signal(signal.SIGSTOP)
    try:
        first.run(f"ping -c 800 -i 0.001 -W 1 -s 8000 {second.ipv4} || true")
        rping("ipv4", first, ours)
    finally:
        second.process.send_signal(signal.SIGCONT)
    rping("ipv4", first, second)


@extended
def test_migration_to_the_same_device_fails_at_once(server, guests):
    target = guests[0].launch("-incoming", "defer")
    try:
        assert target.process.wait(60) == 1
    finally:
        target.stop()
    assert "The device cannot migrate" in server.log.read_text()
    rping("ipv4", *guests[:2])


@extended
def test_suspend_keeps_connections(guests):
    """With pm_test the guest wakes by itself, once its devices are asleep."""
    assert guests[0].run("cat /sys/power/mem_sleep") == "[s2idle]\n"
    with checked_traffic(*guests[:2], counter="fabric_rx_bytes"):
        guests[0].run("echo 1 >/sys/module/suspend/parameters/pm_test_delay "
                      "&& cd /sys/power && echo platform >pm_test && "
                      "echo mem >state")
    rping("ipv4", *guests[:2])


@extended
@pytest.mark.parametrize("ram", [
    [], ["-machine", "memory-backend=ram", "-object",
         "memory-backend-memfd,id=ram,size=1G,share=off"]])
def test_unshared_ram_is_named(ram):
    with running_server() as own, stopping(ServedGuest(
            1, own.folder, **served(own, 1, options=ram))) as guest:
        guest.wait_for_boot()
        guest.run("modprobe vmw_pvrdma")
        assert "memory-backend-memfd,id=ram" in own.log.read_text()


@extended
def test_fabric_reaches_our_qemu_and_another_server(tmp_path):
    fabric = {"fabric": str(tmp_path), "fabric-copies": 1}
    vm = f"spare,mac=52:54:00:00:01:00,fabric={tmp_path}"
    with running_server("--vm", vm) as one, running_server(
            "--vm", vm, "--uplink",
            f"stream,addr.type=unix,addr.path={one.folder}/switch") as two, \
            boot_on(one, served(one, 1, fabric), served(two, 2, fabric), {
                "netdev": one.netdev, "options": shared_ram(),
                "device": f"pvrdma,fabric={tmp_path},fabric-copies=1"}
            ) as (first, *others):
        eventually(lambda: first.stats()["fabric_joins"] >= 2)
        for other in others:
            with moved_by(first) as moved:
                check_region(3000000, first, other)
            assert moved["fabric_lent_bytes"] and not moved["tx_packets"]


@slow
def test_arm_guest_with_an_x86_one():
    with running_server() as own, boot_on(own, served(own, 1), served(
            own, 2, program=stock_qemu("aarch64"), architecture="arm64")
            ) as (x86, arm):
        assert arm.run("uname -m") == "aarch64\n"
        for ends in ((x86, arm), (arm, x86)):
            through_devices(PROGRAMS["rping ipv4"], *ends)
            for operation in ("write", "read", "send"):
                perftest(f"ib_{operation}_bw -n 200 -s 100000", *ends)
            perftest("ib_send_lat -n 200", *ends)
