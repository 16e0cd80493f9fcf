# SPDX-License-Identifier: GPL-2.0-or-later
"""The kernel's own verbs, which no user program can reach.

NVMe over Fabrics uses DMA regions, fast registration and remote invalidation
for every I/O, and drains its QPs when it disconnects.
"""

import pytest
from programs import run_through_devices

EXPORT = """
modprobe -a nvmet_rdma brd; mount -t configfs none /sys/kernel/config;
cd /sys/kernel/config/nvmet; mkdir -p subsystems/lab/namespaces/1 ports/1;
echo 1 >subsystems/lab/attr_allow_any_host;
echo -n /dev/ram0 >subsystems/lab/namespaces/1/device_path;
echo 1 >subsystems/lab/namespaces/1/enable; cd ports/1;
echo rdma >addr_trtype; echo ipv4 >addr_adrfam; echo {ip} >addr_traddr;
echo 4420 >addr_trsvcid; ln -s ../../subsystems/lab subsystems/lab
"""
USE = """
modprobe nvme_rdma;
echo transport=rdma,traddr={ip},trsvcid=4420,nqn=lab >/dev/nvme-fabrics;
until [ -e /dev/nvme0n1 ]; do sleep 0.1; done;
dd if=/dev/urandom of=/tmp/data bs=1M count=4;
dd if=/tmp/data of=/dev/nvme0n1 bs=1M oflag=direct;
dd if=/dev/nvme0n1 of=/tmp/back bs=12k count=342 iflag=direct;
head -c 4194304 /tmp/back | cmp /tmp/data;
echo 1 >/sys/class/nvme/nvme0/delete_controller
"""


def store_and_load(target, initiator):
    for guest, script in ((target, EXPORT), (initiator, USE)):
        guest.run("set -e;" + script.format(ip=target.ipv4).replace("\n", " "))


@pytest.mark.parametrize("role", ["initiator", "target"])
def test_nvme_against_soft_roce(device_and_rxe, role):
    ours, rxe = device_and_rxe
    ours.configure("pvrdma", 9000)
    rxe.configure("rxe", 9000)
    target, initiator = (ours, rxe) if role == "target" else (rxe, ours)
    run_through_devices(store_and_load, target, initiator, devices=[ours])
    target.run("rm /sys/kernel/config/nvmet/ports/1/subsystems/lab")
