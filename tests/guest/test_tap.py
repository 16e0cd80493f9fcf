# SPDX-License-Identifier: GPL-2.0-or-later
"""Taps on a bridge, where frames carry a virtio-net header."""

import os
import subprocess
import sys
from pathlib import Path

from programs import PROGRAMS, run_through_devices
from pvrdma_lab.guest import image
from pvrdma_lab.pair import boot

NETWORK = """
ip link add bridge0 up mtu 9000 type bridge
for tap in tap1 tap2; do
    ip tuntap add $tap mode tap
    ip link set $tap up mtu 9000 master bridge0
done
"""


def run_in_namespace(folder):
    subprocess.run(["sh", "-ec", NETWORK], check=True)
    with boot(folder, *({"netdev": f"tap,ifname={tap},script=no,downscript=no"}
                        for tap in ("tap1", "tap2"))) as guests:
        for guest in guests:
            guest.configure("pvrdma", 9000)
        for program in ("rping ipv4", "rping ipv6", "udaddy",
                        "ib_write_bw -n 20 -s 1048576 -q 4 -t 4"):
            run_through_devices(PROGRAMS[program], *guests, devices=guests)


def test_tap(tmp_path):
    image()  # The namespace has no network to fetch it with.
    assert subprocess.run(
        ["unshare", "--map-root-user", "--net", sys.executable, __file__,
         tmp_path], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    ).returncode == 0


if __name__ == "__main__":
    run_in_namespace(Path(sys.argv[1]))
