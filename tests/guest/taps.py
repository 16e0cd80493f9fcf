"""Two guests on taps and a bridge, in a network namespace of their own."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pvrdma_lab.files import image
from pvrdma_lab.guest import Guest
from pvrdma_lab.pair import boot

NETWORK = """
ip link add bridge0 up mtu 9000 type bridge
for tap in tap1 tap2; do
    ip tuntap add $tap mode tap
    ip link set $tap up mtu 9000 master bridge0
done
"""


def run_in_namespace(program: str) -> str:
    """Runs a Python file in a new namespace, and returns what it prints."""
    image()  # The namespace has no network to fetch it with.
    return subprocess.run(
        ["unshare", "--map-root-user", "--net", sys.executable, program],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        check=True, text=True, stdout=subprocess.PIPE).stdout


@contextlib.contextmanager
def boot_on_taps() -> Iterator[list[Guest]]:
    """Only for a program that run_in_namespace started."""
    subprocess.run(["sh", "-ec", NETWORK], check=True)
    with tempfile.TemporaryDirectory(prefix="pvrdma-") as folder, \
            boot(Path(folder),
                 *({"netdev": f"tap,ifname={tap},script=no,downscript=no"}
                   for tap in ("tap1", "tap2"))) as guests:
        for guest in guests:
            guest.configure("pvrdma", 9000)
        yield guests
