# SPDX-License-Identifier: GPL-2.0-or-later
"""Storage and libraries on the verbs backend, with one address for all."""

import re

import pytest
from libraries import rds, run_mpi, run_rdma_core_suite
from nested import RDMA_PREFIXES, nested
from programs import (PROGRAMS, check_kernel, eventually, moved_by,
                      run_through_devices)
from pvrdma_lab.errors import LabError
from storage import PROTOCOLS, nfs_files, nvme_cycles, run_fio

pytestmark = pytest.mark.slow
MUX_OPTIONS = f"--add-addresses {RDMA_PREFIXES} --steer"
PIN_CACHE_MIB = 32
# The device keeps one page registered for itself.
OWN_PINNED_BYTES = 4096


def boot(host, properties=""):
    if not host.mux_pid:
        host.start_mux(MUX_OPTIONS)
    return nested(host, tools=True, properties=properties)


@pytest.fixture(scope="module")
def lab(own_rdma_host):
    host, peer = own_rdma_host
    with boot(host,
              f",trust-guest=on,pin-cache-size={PIN_CACHE_MIB}M") as guest:
        yield host, guest, peer


@pytest.fixture(params=["initiator", "target"])
def ends(request, lab):
    _, guest, peer = lab
    return (guest, peer) if request.param == "target" else (peer, guest)


def held(host, guest):
    """The host's objects, and QEMU's mappings and pinned bytes."""
    objects = dict(re.findall(r"(\w+) (\d+)", host.run(
        "/usr/bin/rdma resource show")))
    mappings, pinned = host.run(
        f"wc -l </proc/{guest.pid}/maps; "
        f"awk '/VmPin/ {{ print $2 }}' /proc/{guest.pid}/status").split()
    return objects, int(mappings), 1024 * int(pinned)


def test_untrusted_guest_is_only_a_target(own_rdma_host):
    """Before the other guest boots, as two would slow the host."""
    host, peer = own_rdma_host
    with boot(host) as guest:
        assert "trust-guest=on" in guest.log.read_text()
        for protocol in PROTOCOLS.values():
            protocol.check(guest, peer, mebibytes=4)
        with pytest.raises(LabError):
            PROTOCOLS["nvme"].run("attach", guest, peer)
        assert "Memory registrations not supported" in guest.run("dmesg")
        check_kernel(host)


def test_one_address_carries_tcp_too(lab):
    """Early, as the storage servers would pass for these programs' own."""
    host, guest, peer = lab
    host.run(f"ip route add {guest.ipv4} dev tap{guest.number}")
    for machine in (guest, peer):
        machine.tcp_address = machine.ipv4
    for program in ("ibv_rc_pingpong -g 1 -c -n 200", "rping ipv4"):
        PROGRAMS[program](guest, peer)
        PROGRAMS[program](peer, guest)
    peer.run(f"ping -c 1 {host.ipv4}")
    host.stop_mux()
    rules = host.run("/bin/ip rule").splitlines()
    host.start_mux(MUX_OPTIONS)
    eventually(lambda: guest.ipv4 + "/" in host.run("ip address"))
    assert [rule.split()[-1] for rule in rules] == ["local", "main", "default"]


def test_mpi(lab):
    """Ranks that share an emulated nested vCPU would take too long."""
    run_mpi(lab[1:], ranks=1)


def test_rdma_core_suite(lab):
    run_rdma_core_suite(lab[1])


def test_connection_cycles_leave_nothing(lab, ends):
    """Before SRP, which keeps its PD, and so that PD's cached pins."""
    host, guest, _ = lab

    def cycle(count):
        nvme_cycles(*ends, count, "--queue-size 16")
        eventually(lambda: guest.stats()["live_qps"] == 1)
        eventually(lambda: held(host, guest)[2] == OWN_PINNED_BYTES)
        return held(host, guest)

    objects, mappings, _ = cycle(3)
    objects_after, mappings_after, _ = cycle(100)
    assert objects_after == objects
    # Threads of the pools come and go, each with a stack and an arena.
    assert mappings_after <= mappings + 20


@pytest.mark.parametrize("protocol", PROTOCOLS.values(), ids=PROTOCOLS)
def test_fio(lab, ends, protocol):
    host, guest, _ = lab

    def check(target, initiator):
        with protocol.attached(target, initiator) as path:
            run_fio(initiator, path, mebibytes=16)
            assert 1 << 20 < held(host, guest)[2] <= (PIN_CACHE_MIB + 1) << 20

    with moved_by(guest) as moved:
        run_through_devices(check, *ends, devices=[guest])
    assert moved["pin_cache_misses"] and not moved["pin_cache_full"]


def test_nfs_files(ends):
    nfs_files(*ends, small_files=20, large_bytes=3000001)


def test_rds(lab):
    """Last, as RDS keeps its connection. That one serves both roles."""
    _, guest, peer = lab
    run_through_devices(lambda *ends: (rds(*ends), rds(*ends[::-1])),
                        peer, guest, devices=[guest])
