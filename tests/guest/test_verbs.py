# SPDX-License-Identifier: GPL-2.0-or-later
"""Real guests on the verbs backend, under KVM in an RDMA host."""

import contextlib
import ipaddress
import struct

import pytest
from loads import ask_monitor
from machines import exchange
from nested import (MTU, NestedGuest, boot_host_and_peer, nested, old_qemu,
                    script)
from programs import (PROGRAMS, asleep, check_region, compiled, eventually,
                      put_program, rping, run_through_devices)
from provider import RUN, check_local_verbs, check_verbs
from pvrdma_lab.errors import LabError
from pvrdma_lab.files import QEMU
from served import stock_qemu

pytestmark = pytest.mark.threads
QUICK = ["ibv_rc_pingpong -g 1 -c -n 200 -e", "rping ipv4",
         "ibv_ud_pingpong -g 1 -c -n 200 -s 1000",
         "check-region"]
PORT = "/sys/class/infiniband/*/ports/1"


@pytest.fixture(scope="module")
def host(host_and_peer):
    host_and_peer[0].start_mux()
    return host_and_peer[0]


@pytest.fixture(scope="module")
def peer(host_and_peer):
    return host_and_peer[1]


@pytest.fixture(scope="module")
def guest(host):
    preload = f"LD_PRELOAD={compiled('slow-verbs', '-shared', '-fPIC')}"
    with nested(host, qemu=["env", preload, str(QEMU)]) as booted:
        yield booted


@pytest.fixture(scope="module")
def neighbour(host, guest):
    """A second VM behind the same daemon, with its RAM in a file."""
    with nested(host, ram="memory-backend-file,mem-path=/run") as booted:
        yield booted


def until(machine, condition):
    machine.run(f"until {condition}; do sleep 0.1; done", 30)


def wait_for_mux(host, *guests):
    for guest in guests:
        until(host, f"grep -q 'has {guest.ipv4}$' /tmp/mux.log")


@pytest.mark.extended
def test_inline_requests_and_a_rule(guest):
    command = f"{put_program(guest, 'reach-limits')} inline"
    assert guest.run(command) == "0 of 500 are wrong\n"
    guest.monitor.execute("rdma-inject", id="rdma0", fault="completion-error",
                          status="rem-op-err", after=10, count=1)
    assert "remote operation error" in guest.start(command).wait(150).output
    guest.monitor.execute("rdma-clear-faults")


@pytest.mark.extended
def test_extended_provider_offers_what_is_safe(guest, peer):
    shown = guest.run(f"{RUN} ibv_devinfo -v")
    assert "MEM_WINDOW" not in shown and "max_mcast_grp:\t\t\t0" in shown
    checks = ["builders", "inline", "iova", "zero-based", "uc", "ipv6"]
    check_verbs(checks, peer, guest)
    check_verbs([*checks[:4], "rereg", *checks[4:]], guest, peer)
    check_local_verbs(guest)


def test_devinfo(guest):
    assert "PORT_ACTIVE" in guest.run("ibv_devinfo")
    assert guest.monitor.execute("query-kvm")["enabled"]
    device, = guest.monitor.execute("query-rdma")
    assert (device["backend"], device["ibdev"]) == ("verbs", "rxe0")


@pytest.mark.parametrize("role", ["server", "client"])
@pytest.mark.parametrize("program", [
    name if name in QUICK else pytest.param(name, marks=pytest.mark.slow)
    for name in PROGRAMS])
def test_program(guest, peer, program, role):
    server, client = (guest, peer) if role == "server" else (peer, guest)
    run_through_devices(PROGRAMS[program], server, client, devices=[guest])


def test_gid_events(guest):
    def last_event():
        guest.monitor.execute("query-status")
        data = guest.monitor.events[-1]["data"]
        raw = struct.pack("=QQ", data["subnet-prefix"], data["interface-id"])
        return (data["netdev"], data["gid-status"],
                str(ipaddress.IPv6Address(raw).ipv4_mapped))

    guest.run("ip address add 192.0.2.60/25 dev eth0")
    until(guest, f"grep -q c000:023c {PORT}/gids/4")
    assert last_event() == ("eth0", True, "192.0.2.60")
    guest.run("ip address del 192.0.2.60/25 dev eth0")
    until(guest, f"! grep -q c000:023c {PORT}/gids/4")
    assert last_event() == ("eth0", False, "192.0.2.60")


def test_migration_is_refused(guest):
    with pytest.raises(LabError, match="migration=reconnect accepts"):
        guest.monitor.execute("migrate", uri="file:/run/vm")


@contextlib.contextmanager
def blocked(host, call):
    """Gives a function that waits until QEMU is stuck in that call."""
    host.run(f"touch /host/run/block-{call}")
    try:
        yield lambda: until(host, f"rm /host/run/blocked-{call}")
    finally:
        host.run(f"rm /host/run/block-{call}")


@pytest.mark.parametrize("call", ["ibv_alloc_pd", "ibv_create_qp",
                                  "ibv_modify_qp", "ibv_destroy_qp"])
def test_monitor_answers_while_a_host_call_blocks(host, guest, peer, call):
    command = "ibv_rc_pingpong -g 1 -n 1"
    serving = peer.start(command)
    peer.run("lab-await-listener")
    with blocked(host, call) as await_block:
        calling = guest.start(f"{command} {peer.tcp_address}")
        await_block()
        ask_monitor(guest)
    calling.wait(150).check()
    serving.wait(150).check()


@pytest.mark.slow
def test_monitor_answers_while_a_reset_blocks(host, guest, peer):
    """Bus mastering that returns without MSI-X is a new kernel's, by kexec."""
    device = "/sys/bus/pci/devices/0000:00:10.1"
    with blocked(host, "ibv_dealloc_pd") as await_block:
        resetting = guest.start(
            f"put() {{ printf $2 | dd of={device}/config bs=1 seek=$1 "
            "conv=notrunc; }; put 4 '\\2' && "
            f"put $(($(od -An -tu1 -j52 -N1 {device}/config) + 3)) '\\0' && "
            "put 4 '\\6'")
        await_block()
        ask_monitor(guest)
    resetting.wait(150).check()
    assert guest.stats()["live_pds"] == 0
    guest.monitor.execute("system_reset")
    guest.wait_for_boot()
    guest.configure("pvrdma", MTU)
    rping("ipv4", guest, peer)


@pytest.mark.slow
def test_sleep_fails_connections_and_new_ones_work(host, guest, peer):
    waiting = guest.start("exec ibv_rc_pingpong -g 1")
    guest.run("lab-await-listener")
    with asleep(guest):
        assert "RC state ERR" in host.run("/usr/bin/rdma resource show qp")
    guest.run("killall ibv_rc_pingpong")
    waiting.wait(60)
    rping("ipv4", guest, peer)
    rping("ipv4", peer, guest)


def test_host_keeps_its_other_adapters(host, guest, peer):
    """The daemon has rxe0 before ib_cm loads, as the manual has it."""
    own = "198.51.100.1"
    host.run(script(f"""
modprobe veth; /bin/ip link add own type veth; /bin/ip link set veth0 up;
/bin/ip link set own up; /bin/ip address add {own}/24 dev own;
/usr/bin/rdma link add rxe1 type rxe netdev own; modprobe rdma_ucm"""))
    command = f"rping -V -C 10 -a {own}"
    for _ in ("first", "after a restart"):
        _, output = exchange(host, f"{command} -s", host, f"{command} -c -v")
        assert output.count("ping data") == 10 and "mismatch" not in output
        rping("ipv4", guest, peer)
        rping("ipv4", peer, guest)
        host.start_mux(unload=False)
        wait_for_mux(host, guest)
    host.run("/usr/bin/rdma link delete rxe1; /bin/ip link delete own")
    host.release_connection_manager()


def test_daemon_is_killed_and_restarted(host, guest, peer):
    command = f"rping -V -C 200 -a {peer.ipv4}"
    before = guest.stats()
    serving = peer.start(f"exec {command} -s")
    peer.run("lab-await-listener")
    calling = guest.start(f"exec {command} -c -v")
    while guest.stats()["verbs_receives"] == before["verbs_receives"]:
        guest.run("pidof rping")
    peer.run("killall -STOP rping")
    host.stop_mux("KILL")
    host.start_mux()
    wait_for_mux(host, guest)
    peer.run("killall -CONT rping")
    # The new daemon carries the end of a connection that it never saw begin.
    assert calling.wait(150).check().count("ping data") == 200
    assert "DISCONNECT" in serving.wait(150).check()
    assert guest.stats()["mux_connections"] == before["mux_connections"] + 1
    rping("ipv4", guest, peer)


@pytest.mark.slow
@pytest.mark.parametrize("role", ["server", "client"])
def test_region_of_256_mib(guest, peer, role):
    server, client = (guest, peer) if role == "server" else (peer, guest)
    check_region(256 << 20, server, client, seconds=600)


@pytest.mark.slow
@pytest.mark.parametrize("program", ["rping ipv4", "udaddy", "ucmatose -c 3",
                                     "ib_write_bw -n 200 -s 10000 -R"])
def test_two_vms_behind_one_daemon(guest, neighbour, peer, program):
    for server, client in ((guest, neighbour), (neighbour, guest),
                           (neighbour, peer), (peer, neighbour),
                           (guest, peer)):
        PROGRAMS[program](server, client)


@pytest.mark.slow
def test_addresses_of_others_are_refused(host, guest, neighbour, peer):
    for address in (host.ipv4, neighbour.ipv4):
        guest.run(f"ip address add {address}/32 dev eth0")
        with pytest.raises(LabError):
            guest.run(f"rping -c -C 1 -I {address} -a {peer.ipv4}")
        guest.run(f"ip address del {address}/32 dev eth0")
        assert f"may not use the address {address}" in guest.log.read_text()
    rping("ipv4", neighbour, peer)


@pytest.mark.slow
def test_address_leaves_and_returns_on_the_host(host, guest, peer):
    pingpong = PROGRAMS["ibv_ud_pingpong -g 1 -c -n 200 -s 1000"]
    pingpong(guest, peer)
    host.stop_mux()
    with pytest.raises(LabError):
        guest.run(f"rping -c -C 1 -a {peer.ipv4}")
    assert f"{guest.ipv4} is not a GID of rxe0" in guest.log.read_text()
    # This takes the index that the guest's address had.
    host.run("ip address add 192.0.2.77/32 dev eth0")
    host.start_mux()
    wait_for_mux(host, guest)
    pingpong(guest, peer)
    rping("ipv4", peer, guest)


@pytest.mark.slow
def test_port_follows_the_hosts(host, guest):
    for change, state in (("down", "DOWN"), ("up", "ACTIVE")):
        host.run("echo 1 >/proc/sys/net/ipv6/conf/eth0/keep_addr_on_down; "
                 f"ip link set eth0 {change}")
        until(guest, f"grep -q {state} {PORT}/state")


@pytest.mark.slow
def test_reset_frees_the_hosts_objects(host, guest, peer):
    def held():
        return host.run("rdma resource show qp").count("type RC")

    shell = guest.start("exec ibv_rc_pingpong -g 1")
    guest.run("lab-await-listener")
    assert held() == 1
    guest.monitor.execute("system_reset")
    shell.command = None
    guest.wait_for_boot()
    assert held() == 0
    guest.configure("pvrdma", MTU)
    rping("ipv4", guest, peer)


@pytest.mark.slow
def test_without_the_daemon(host, peer):
    """Anonymous shared RAM, and an address that was put there by hand."""
    address = f"192.0.2.{11 + host.nested_count}"
    host.run(f"ip address add {address}/32 dev eth0")
    with nested(host, mux=False, ram="memory-backend-ram",
                properties=f",gid-prefixes={address}") as guest:
        PROGRAMS["ibv_rc_pingpong -g 1 -c -n 200"](guest, peer)
        with pytest.raises(LabError):
            guest.run(f"rping -c -C 1 -a {peer.ipv4}")
        assert "give the device mad-chardev=" in guest.log.read_text()


@pytest.mark.slow
def test_address_added_by_hand_is_explained(host, guest):
    """As QEMU 7.2's manual has the operator do, before the guest starts."""
    host.run("ip address add 192.0.2.61/32 dev eth0")
    until(host, f"grep -q c000:023d {PORT}/gids/*")
    guest.run("ip address add 192.0.2.61/25 dev eth0")
    eventually(lambda: "gid-prefixes=192.0.2.61" in guest.log.read_text())
    guest.run("ip address del 192.0.2.61/25 dev eth0")
    host.run("ip address del 192.0.2.61/32 dev eth0")


@pytest.mark.slow
def test_low_locked_memory_limit_is_named(host):
    limited = ["prlimit", f"--memlock={4 << 20}", "setpriv", "--bounding-set",
               "-ipc_lock", str(QEMU)]
    with nested(host, qemu=limited) as guest:
        refused = guest.start("ibv_rc_pingpong -g 1 -s 8000000").wait(150)
        assert "Couldn't register MR" in refused.output
        assert "(ulimit -l) is 4096 KiB" in guest.log.read_text()
        assert "could not register mem region" in guest.run("dmesg -c")


@pytest.mark.slow
def test_qemu_7_2_registers_its_gids(host):
    guest = NestedGuest(host, **old_qemu())
    try:
        guest.wait_for_boot()
        guest.configure("pvrdma", MTU)
        wait_for_mux(host, guest)
    finally:
        guest.stop()
    until(host, f"grep -q 'gave up {guest.ipv4}$' /tmp/mux.log")


@pytest.mark.slow
def test_stock_qemu_through_the_server():
    """With a host of its own, as the shared one has no room left."""
    qemu = [str(stock_qemu())]
    with boot_host_and_peer() as (host, peer):
        host.start_mux()
        with nested(host, qemu=qemu, served=True) as guest:
            wait_for_mux(host, guest)
            for program in QUICK:
                PROGRAMS[program](peer, guest)
            rping("ipv4", guest, peer)
            warning, = host.run(f"grep -v listening {guest.server_log}"
                                ).splitlines()
            assert "trust-guest=on" in warning
        with nested(host, qemu=qemu, served=True, adapter=False,
                    properties=",doorbells=polled") as guest:
            check_region(3000000, peer, guest)
