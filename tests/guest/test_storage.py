# SPDX-License-Identifier: GPL-2.0-or-later
"""Kernel storage between two devices, and against Soft-RoCE in each role."""

import functools

import pytest
from cluster import injecting
from programs import eventually, live_objects, moved_by, run_through_devices
from storage import (FIO, NFS, NVME, NVME_PORT, PROTOCOLS, can_resend,
                     check_fio, nfs_files, nvme_cycles, run_fio)

slow = pytest.mark.slow


@pytest.fixture(params=["devices", "rxe initiator", "rxe target"])
def ends(request, cluster):
    """The target and the initiator."""
    (first, second, rxe), _ = cluster
    return {"devices": (first, second), "rxe initiator": (first, rxe),
            "rxe target": (rxe, first)}[request.param]


def through_devices(check, ends):
    run_through_devices(check, *ends,
                        devices=[guest for guest in ends if guest.has_device])


@pytest.mark.parametrize("protocol", [
    "nvme", *(pytest.param(name, marks=slow)
              for name in ("nfs", "iser", "srp"))])
def test_fio(ends, protocol):
    through_devices(PROTOCOLS[protocol].check, ends)


@slow
def test_nfs_files(ends):
    through_devices(nfs_files, ends)


@slow
def test_nvme_connection_cycles(ends):
    devices = [guest for guest in ends if guest.has_device]
    # The first connection fills the kernel's pool of CQs, which then stays.
    nvme_cycles(*ends, count=1)
    before = [live_objects(guest) for guest in devices]
    through_devices(functools.partial(nvme_cycles, count=100), ends)
    # An earlier test's connection may still have been closing.
    eventually(lambda: all(count <= old[name]
                           for guest, old in zip(devices, before)
                           for name, count in live_objects(guest).items()))


@slow
def test_nvme_target_goes_away(ends):
    target, initiator = ends
    with NVME.attached(target, initiator) as path:
        initiator.run("dmesg -c")
        fio = initiator.start(FIO.format(path=path, mebibytes=32)
                              + " --loops=2", 240)
        initiator.run("until grep -q '[1-9]' /sys/block/nvme*n1/inflight; "
                      "do sleep 0.02; done")
        target.run(f"rm {NVME_PORT}/subsystems/lab")
        initiator.run("until dmesg | grep -q 'Failed reconnect'; "
                      "do sleep 0.2; done")
        target.run(f"cd {NVME_PORT}; ln -s ../../subsystems/lab subsystems")
        check_fio(fio.wait(270).check())
        assert "Successfully reconnected" in initiator.run("dmesg")


@slow
def test_programs_run_from_nfs(cluster):
    """Each lands by RDMA in pages where another's translated code has run."""
    (server, client, _), _ = cluster
    programs = {"/bin/busybox": "expr 6 \\* 7", "/usr/bin/fio": "--version",
                "/usr/bin/rdma": "-V", "/usr/sbin/nvme": "version",
                "/usr/bin/python3.11": "-Sc 'print(7 ** 70)'"}
    expected = client.run(";".join(f"{path} {arguments}"
                                   for path, arguments in programs.items()))
    each = ";".join(f"echo 1 >/proc/sys/vm/drop_caches; "
                    f"/mnt/{path.split('/')[-1]} {arguments}"
                    for path, arguments in programs.items())
    with NFS.attached(server, client):
        server.run(f"cp {' '.join(programs)} /export")
        with moved_by(client) as moved:
            assert client.run(f"for i in 1 2 3 4 5; do {each}; done",
                              240) == 5 * expected
    assert moved["rx_bytes"] > 5 * 5 * 10**6


def impairments(initiator):
    """Rules for a device. They spare an initiator that cannot resend."""
    packets = [{}] if can_resend(initiator) else [
        *({"direction": "out", "opcode": opcode}
          for opcode in ("send", "write", "read")),
        *({"direction": "in", "opcode": opcode}
          for opcode in ("ack", "read-response"))]
    return [{"fault": fault, "probability": 0.01, "seed": seed} | these | more
            for seed, (fault, more) in enumerate(
                [("drop", {}), ("duplicate", {}), ("reorder", {"ms": 2})], 1)
            for these in packets]


@slow
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_fio_on_an_impaired_link(ends, protocol):
    device = next(guest for guest in ends if guest.has_device)
    PROTOCOLS[protocol].serve(ends[0])
    with PROTOCOLS[protocol].attached(*ends) as path, \
            injecting(device, *impairments(ends[1])):
        run_fio(ends[1], path, mebibytes=4)
