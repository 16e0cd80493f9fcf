# SPDX-License-Identifier: GPL-2.0-or-later
"""Other guest kernels, and machines of other shapes."""

import pytest
from cluster import boot_cluster
from programs import PROGRAMS, check_kernel, rping, run_through_devices
from storage import NFS, NVME

pytestmark = pytest.mark.slow

SOME_PROGRAMS = ["ibv_srq_pingpong -g 1 -c -n 200 -e", "rping ipv6", "udaddy",
                 "ib_atomic_bw -n 200 -R"]
CHECKS = [*map(PROGRAMS.get, SOME_PROGRAMS), NVME.check, NFS.check]
# All but 256 MiB of its RAM is above 4 GiB.
HIGH_RAM = ["-machine", "max-ram-below-4g=256M", "-m", "5G"]
# Each pair is tested in both roles, with the kernel version that it must have.
PAIRS = {
    "6.12 and the newest": (
        ({"kernel": "bookworm-backports"}, (6, 12)),
        ({"kernel": "trixie-backports"}, (6, 13))),
    "pc with high RAM, and vCPUs behind an IOMMU": (
        ({"options": ["-machine", "pc", *HIGH_RAM]}, (6, 1)),
        ({"options": ["-device", "intel-iommu", "-smp", "3"],
          "kernel_arguments": "intel_iommu=on iommu.strict=1"}, (6, 1))),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_programs_and_storage(pair):
    arguments, versions = zip(*PAIRS[pair])
    with boot_cluster(*arguments, tools=True) as (guests, _):
        for guest, least in zip(guests, versions):
            release = guest.run("uname -r").split(".")
            assert (int(release[0]), int(release[1])) >= least
        for check in CHECKS:
            for ends in (guests, guests[::-1]):
                run_through_devices(check, *ends, devices=guests)
        for guest in guests:
            check_kernel(guest)


def test_two_devices_in_one_guest():
    with boot_cluster({}, {"options": [
            "-netdev", "hubport,id=net1,hubid=1",
            "-netdev", "hubport,id=net2,hubid=1",
            *(option for n in (1, 2) for option in (
                "-device", f"vmxnet3,netdev=net{n},addr=1{n + 2}.0,"
                           f"multifunction=on,mac=52:54:00:00:01:0{n}",
                "-device", f"pvrdma,id=rdma{n},addr=1{n + 2}.1"))]},
            ) as ((peer, guest), _):
        guest.run("set -e; echo 0 >/proc/sys/net/ipv6/conf/eth1/accept_dad; "
                  "echo 0 >/proc/sys/net/ipv6/conf/eth2/accept_dad; "
                  "ip link set eth1 up; ip link set eth2 up")
        names = guest.run("ls /sys/bus/pci/devices/0000:00:1[34].1/infiniband"
                          " | grep -v /").split()
        command = "ibv_rc_pingpong -g 0 -c -n 200 -d"
        serving = guest.start(f"{command} {names[0]}")
        guest.run("lab-await-listener")
        rping("ipv4", peer, guest)
        assert "200 iters" in guest.run(f"{command} {names[1]} 127.0.0.1")
        assert "invalid data" not in serving.wait(60).check()
        for name in ("rdma1", "rdma2"):
            assert guest.monitor.execute(
                "qom-get", path=name, property="stats")["rx_bytes"] > 800000
        check_kernel(guest)
