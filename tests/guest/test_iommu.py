# SPDX-License-Identifier: GPL-2.0-or-later
"""Traffic behind each IOMMU, which the guest changes for every request."""

import pytest
from cluster import boot_cluster
from programs import PROGRAMS, check_kernel, eventually, run_through_devices
from storage import NVME

pytestmark = [pytest.mark.slow, pytest.mark.threads]
# Its device, the guest's kernel, and what that calls it in /sys/class/iommu.
IOMMUS = {
    "intel": ("intel-iommu", "bookworm", "dmar0"),
    "amd": ("amd-iommu,dma-remap=on", "bookworm", "ivhd0"),
    "virtio": ("virtio-iommu,addr=14", "bookworm-backports", "0000:00:14.0"),
}
FUNCTION = "/sys/bus/pci/devices/0000:00:10.1"


@pytest.mark.parametrize("iommu", IOMMUS)
def test_strict_mode(iommu, tmp_path):
    """With fabric=, a thread without QEMU's big lock is at work too."""
    device, kernel, name = IOMMUS[iommu]
    with boot_cluster(
            {"options": ["-device", device, "-smp", "2"], "kernel": kernel,
             "kernel_arguments": "intel_iommu=on iommu.strict=1 "
                                 "iommu.passthrough=0"}, {},
            device=f"pvrdma,fabric={tmp_path}", tools=True) as (guests, _):
        guest = guests[0]
        assert guest.run(f"cat {FUNCTION}/iommu_group/type") == "DMA\n"
        assert guest.run(f"readlink {FUNCTION}/iommu").endswith(f"/{name}\n")
        eventually(lambda: all(one.stats()["fabric_joins"] for one in guests))
        for check in (PROGRAMS["ibv_srq_pingpong -g 1 -c -n 200 -e"],
                      PROGRAMS["rping ipv4"], NVME.check):
            for ends in (guests, guests[::-1]):
                run_through_devices(check, *ends, guests, link="fabric_")
        check_kernel(guest)
