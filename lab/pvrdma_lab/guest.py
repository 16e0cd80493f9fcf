# SPDX-License-Identifier: GPL-2.0-or-later
"""One virtual machine."""

import functools
import os
import shlex
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path

from .errors import LabError
from .files import KERNEL, QEMU, image, tools_disk
from .monitor import Monitor
from .processes import Process
from .qemu import Qemu
from .shell import BOOTED, Shell

SHELLS = 3
BOOT_SECONDS = 300
COMMAND_SECONDS = 120
KERNEL_ARGUMENTS = ("console=ttyAMA0 console=ttyS0 quiet panic=-1 "
                    "mitigations=off cryptomgr.notests no_timer_check")
# For a guest's first and second devices.
SLOTS = (10, 14)
MACHINES = {"amd64": ["-M", "q35"],
            "arm64": ["-M", "virt,gic-version=3", "-cpu", "cortex-a57"]}
# As libvirt sets it, except that LeakSanitizer needs a process of its own.
SANDBOX = "on,obsolete=deny,elevateprivileges=deny,resourcecontrol=deny"


def mac_address(number: int, index: int = 0) -> bytes:
    return bytes([0x52, 0x54, 0, 0, index, number])


def network_arguments(number: int, netdev: str, device: str | None,
                      nic: str = "vmxnet3", index: int = 0) -> list[str]:
    slot, mac = SLOTS[index], mac_address(number, index).hex(":")
    return ["-netdev", f"{netdev},id=net{index}",
            "-device", f"{nic},netdev=net{index},addr={slot}.0,"
                       f"multifunction=on,mac={mac}",
            *(["-device", device if device.startswith("{") else
               f"{device},id=rdma{index},addr={slot}.1"] if device else [])]


def shared_ram(mebibytes: int = 1024) -> list[str]:
    size = f"{mebibytes}M"
    return ["-m", size, "-machine", "memory-backend=ram", "-object",
            f"memory-backend-memfd,id=ram,size={size},share=on"]


class Machine:
    """Guest number n has the addresses 192.0.2.n and 2001:db8::n."""

    nic = "vmxnet3"
    kernel = KERNEL
    architecture = "amd64"
    # The folder with its kernel and initramfs, if not Debian's.
    files: Path | None = None
    shell_count = SHELLS
    has_device = False
    uses_adapter = False

    def __init__(self, number: int, folder: Path) -> None:
        self.number = number
        self.ipv4 = self.tcp_address = f"192.0.2.{number}"
        self.ipv6 = f"2001:db8::{number}"
        self.mac = mac_address(number)
        self.log = folder / f"guest{number}.log"

    def connect(self, connections: Sequence[socket.socket]) -> None:
        """The connections lead to its monitor, and then its shells."""
        self.connections = connections
        self.shells = [Shell(each.dup()) for each in connections[1:]]

    def arguments(self, netdev: str | list[str], device: str | None,
                  channels: Sequence[str], options: Sequence[str],
                  kernel_arguments: str = "") -> list[str]:
        """QEMU's, given a chardev for the far end of each connection.

        A list in place of the netdev has the whole network's arguments.
        """
        self.has_device = device is not None
        spawn = "allow" if "LSAN_OPTIONS" in os.environ else "deny"
        files = self.files or image(self.kernel, self.architecture)
        arguments = [
            *MACHINES[self.architecture], "-m", "1G", "-nodefaults",
            "-display", "none", "-serial", "stdio", "-d", "guest_errors",
            "-sandbox", f"{SANDBOX},spawn={spawn}",
            "-kernel", str(files / "vmlinuz"),
            "-initrd", str(files / "initramfs.cpio"),
            "-append", f"{KERNEL_ARGUMENTS} lab_shells={self.shell_count} "
                       + kernel_arguments,
            *([] if "-accel" in options else ["-accel", "tcg"]), *options,
            *(netdev if isinstance(netdev, list) else
              network_arguments(self.number, netdev, device, self.nic)),
            # Each port's eventfds slow every turn of QEMU's main loop.
            "-device", f"virtio-serial,max_ports={len(channels)}",
            "-qmp", "chardev:channel0",
        ]
        for i, channel in enumerate(channels):
            arguments += ["-chardev", f"{channel},id=channel{i}"]
        for i in range(1, len(channels)):
            arguments += ["-device",
                          f"virtserialport,chardev=channel{i},nr={i}"]
        return arguments

    @functools.cached_property
    def monitor(self) -> Monitor:
        return Monitor(self.connections[0])

    def wait_for_boot(self) -> None:
        try:
            for shell in self.shells:
                shell.wait(BOOT_SECONDS, BOOTED)
        except LabError:
            raise LabError(f"guest {self.number} did not boot:\n"
                           + self.log.read_text(errors="replace")) from None

    def free_shell(self) -> Shell:
        for shell in self.shells:
            if shell.command is None:
                return shell
        raise LabError(f"guest {self.number} is running {len(self.shells)} "
                       "commands, which is its limit")

    def start(self, command: str, seconds: int = COMMAND_SECONDS,
              stdin: bytes = b"") -> Shell:
        """Starts a command, which the guest kills after that many seconds."""
        shell = self.free_shell()
        shell.start(f"timeout -s KILL {seconds} sh -c {shlex.quote(command)}",
                    stdin)
        return shell

    def run(self, command: str, seconds: int = COMMAND_SECONDS,
            stdin: bytes = b"") -> str:
        """Returns the output of a command that must succeed."""
        return self.start(command, seconds, stdin).wait(seconds + 30).check()

    def put(self, file: Path) -> str:
        """Copies a small file to the guest. Returns its path there."""
        path = f"/tmp/{file.name}"
        self.run(f"cat >{path}; chmod +x {path}", stdin=file.read_bytes())
        return path

    def configure(self, driver: str, mtu: int) -> None:
        """Brings up the network with the driver "pvrdma" or "rxe"."""
        second = self.tcp_address if self.tcp_address != self.ipv4 else ""
        self.run(f"lab-network {driver} {self.number} {mtu} {second}")

    def stats(self) -> dict[str, int]:
        return dict(self.monitor.execute("qom-get", path="rdma0",
                                         property="stats"))


class Guest(Machine):
    """A VM on this host."""

    def __init__(self, number: int, folder: Path, netdev: str | list[str], *,
                 device: str | None = "pvrdma", options: Sequence[str] = (),
                 kernel: str = KERNEL, kernel_arguments: str = "",
                 tools: bool = False, ports: Sequence[str] = (),
                 pass_fds: Sequence[int] = (), shells: int = SHELLS,
                 shares: Mapping[str, Path] | None = None,
                 program: Path = QEMU, architecture: str = "amd64",
                 files: Path | None = None,
                 first_options: Sequence[str] = ()) -> None:
        """The ports are chardevs for serial ports after the shells'.

        The first options are not for a QEMU that it migrates to.
        """
        super().__init__(number, folder)
        self.kernel = kernel
        self.files = files
        self.architecture = architecture
        self.program = program
        self.shell_count = shells
        options = [*options, *(tools_disk() if tools else [])]

        def launch(*more: str) -> Qemu:
            return Qemu(lambda channels: [*self.arguments(
                netdev, device, [*channels, *ports], options,
                kernel_arguments), *more], self.log, shells, pass_fds, shares,
                self.program)

        self.launch = launch
        self.qemu = launch(*first_options)
        self.connect(self.qemu.connections)

    @property
    def process(self) -> Process:
        return self.qemu.process

    def move_to(self, qemu: Qemu, monitor: Monitor) -> None:
        """Ends this QEMU, as the guest now runs in that one."""
        old, self.qemu = self.qemu, qemu
        for shell, connection in zip(self.shells, qemu.connections[1:]):
            shell.reconnect(connection.dup())
        old.stop()
        self.connections = qemu.connections
        self.monitor = monitor

    def stop(self) -> None:
        self.qemu.stop()
        for shell in self.shells:
            shell.close()
