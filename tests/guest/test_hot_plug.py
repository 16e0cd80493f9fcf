# SPDX-License-Identifier: GPL-2.0-or-later
"""Adding and removing the pair of functions, and kexec."""

import pytest
from cluster import boot_cluster
from machines import boot
from programs import (check_kernel, descriptors, heap_bytes, kill, rping,
                      start_traffic)
from pvrdma_lab.files import image
from pvrdma_lab.server import netdev_for
from served import MTU

slow = pytest.mark.slow
ROOT_PORT = "pcie-root-port,id=slot0,addr=13,mem-reserve=8M"
WRITES = "ib_write_bw -F -x 1 -b -s 262144 -t 8 -D 100"


def plug(guest, netdev):
    kind, *options = netdev.split(",")
    path = dict(option.split("=") for option in options)["addr.path"]
    guest.monitor.execute("netdev_add", type=kind, id="net1",
                          addr={"type": "unix", "path": path})
    guest.monitor.execute("device_add", driver="pvrdma", id="rdma0",
                          bus="slot0", addr="0.1")
    guest.monitor.execute("device_add", driver="vmxnet3", id="nic",
                          bus="slot0", addr="0.0", netdev="net1",
                          multifunction=True, mac=guest.mac.hex(":"))
    guest.run("until [ -e /sys/bus/pci/devices/0000:01:00.1 -a "
              "-e /sys/class/net/eth0 ]; do sleep 0.05; done")
    guest.configure("pvrdma", MTU)


def await_removal(guest):
    while not {"nic", "rdma0"} <= {
            event["data"].get("device") for event in guest.monitor.events
            if event["event"] == "DEVICE_DELETED"}:
        guest.monitor.wait_for("DEVICE_DELETED")
    guest.monitor.events.clear()
    guest.monitor.execute("netdev_del", id="net1")


@pytest.mark.parametrize("cycles", [1, pytest.param(12, marks=slow)])
def test_plug_and_unplug(tmp_path, monkeypatch, cycles):
    # glibc then overwrites freed memory, so that a later use of it shows.
    monkeypatch.setenv("MALLOC_PERTURB_", "165")
    with boot_cluster({}, {}) as ((spare, peer), switch):
        spare.stop()
        with boot(tmp_path, {
                "netdev": "hubport,hubid=0", "device": None,
                "options": ["-device", ROOT_PORT]},
                ) as (guest,):
            guest.run("echo 1 >/sys/bus/pci/devices/0000:00:10.0/remove")
            used = []
            for cycle in range(cycles):
                plug(guest, netdev_for(switch.folder / "switch"))
                rping("ipv4", guest, peer)
                shells = (start_traffic(WRITES, guest, peer) if cycle % 2
                          else [])
                guest.monitor.execute("device_del", id="nic")
                # The guest lets go only once its programs have.
                kill(*shells)
                await_removal(guest)
                used.append((heap_bytes(guest), descriptors(guest)))
            check_kernel(guest)
    if cycles > 3:
        assert used[-1][1] == used[3][1]
        assert used[-1][0] - used[3][0] < 8 * 10**6


@slow
def test_kexec_under_traffic():
    files = [option for name in ("vmlinuz", "initramfs.cpio") for option in (
        "-drive", f"file={image() / name},format=raw,readonly=on,if=none,"
                  f"id={name[0]}",
        "-device", f"virtio-blk,drive={name[0]},"
                   f"addr={13 + (name != 'vmlinuz')}")]
    with boot_cluster({"tools": True, "options": files}, {}) as (pair, _):
        guest, peer = pair
        guest.run("set -e; cat /dev/vdb >/tmp/kernel; cat /dev/vdc >/tmp/root;"
                  "kexec -c -l /tmp/kernel --initrd /tmp/root --reuse-cmdline")
        shells = start_traffic(WRITES, guest, peer)
        guest.start("kexec -e -x")
        guest.wait_for_boot()
        kill(shells[1])
        guest.configure("pvrdma", MTU)
        assert guest.stats()["live_qps"] == 1
        rping("ipv4", guest, peer)
        check_kernel(guest)
