# SPDX-License-Identifier: GPL-2.0-or-later
"""pvrdma-server: the lab's switch, and the devices of stock QEMUs."""

import os
import re
import subprocess
import time
from pathlib import Path
from typing import Any

from .errors import LabError
from .files import SERVER, escaped
from .monitor import Monitor
from .processes import connect, end, spawn

OLDEST_QEMU = (10, 1, 1)


def netdev_for(path: Path | str) -> str:
    return f"stream,addr.type=unix,addr.path={escaped(path)}"


def check_stock_qemu(program: Path) -> None:
    def output(*arguments: str) -> str:
        return subprocess.run([program, *arguments], text=True, timeout=60,
                              errors="replace", capture_output=True).stdout

    found = re.search(r"QEMU .*version (\d+)\.(\d+)\.(\d+)",
                      output("--version"))
    if not found:
        raise LabError(f"{program} is not QEMU: name a qemu-system-x86_64")
    if tuple(map(int, found.groups())) < OLDEST_QEMU:
        raise LabError(f"{program} is QEMU {'.'.join(found.groups())}: the "
                       "server needs 10.1.1 or later")
    devices = output("-device", "help")
    for name in ("vfio-user-pci", "vmxnet3"):
        if f'"{name}"' not in devices:
            raise LabError(f"{program} was built without {name}: use "
                           "another, or leave --qemu out")


class Server:
    """Its sockets are in the folder, where guests' QEMUs must run too."""

    # For any number of VMs that have a device of their own, or none.
    netdev = netdev_for("switch")

    def __init__(self, folder: Path, *options: str) -> None:
        self.folder = folder
        self.log = folder / "server.log"
        self.log.write_text("")
        self.process = spawn(
            [SERVER, "--dir", ".", "--guest-errors",
             "--uplink", f"{self.netdev},server=on", *options], self.log)
        while "listening in" not in self.log.read_text(errors="replace"):
            if self.process.poll() is not None:
                raise LabError(self.log.read_text(errors="replace").strip())
            time.sleep(0.005)
        self.warnings = [line for line in self.log.read_text(
            errors="replace").splitlines() if "Landlock" in line]
        self.monitor = Monitor(connect(folder / "qmp"))

    def add(self, name: str, mac: bytes, /, **properties: Any) -> None:
        self.monitor.execute("device_add", id=name, mac=mac.hex(":"),
                             **properties)

    def qemu_arguments(self, name: str) -> list[str]:
        """All that a stock QEMU needs for that VM's device."""
        return os.fsdecode((self.folder / f"{name}.args").read_bytes()
                           ).split("\n")[:-1]

    def stop(self) -> None:
        end(self.process)
