# SPDX-License-Identifier: GPL-2.0-or-later
"""One virtual machine."""

import functools
import shlex
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .channel import LabError, Monitor, Shell

TOP = Path(__file__).resolve().parents[2]
QEMU = TOP / "build/bin/qemu-system-x86_64"

SHELLS = 3
BOOT_SECONDS = 300
COMMAND_SECONDS = 120
KERNEL_ARGUMENTS = ("console=ttyS0 quiet panic=-1 mitigations=off "
                    f"cryptomgr.notests no_timer_check lab_shells={SHELLS}")


@functools.cache
def cached_folder(script: str, *arguments: str) -> Path:
    """What a script prints, once it has filled that folder."""
    built = subprocess.run([TOP / script, *arguments], text=True,
                           stdout=subprocess.PIPE)
    if built.returncode:
        raise LabError(f"{script} failed")
    return Path(built.stdout.strip())


def image() -> Path:
    """The folder with the guest's kernel and initramfs."""
    return cached_folder("lab/build-image.sh")


class Machine:
    """Guest number n has the addresses 192.0.2.n and 2001:db8::n."""

    nic = "vmxnet3"

    def __init__(self, number: int, folder: Path,
                 connections: Sequence[socket.socket]) -> None:
        """The connections lead to its monitor, and then its shells."""
        self.number = number
        self.ipv4 = self.tcp_address = f"192.0.2.{number}"
        self.ipv6 = f"2001:db8::{number}"
        self.log = folder / f"guest{number}.log"
        self.connections = connections
        self.shells = [Shell(each) for each in connections[1:]]

    def arguments(self, netdev: str, device: str | None,
                  channels: Sequence[str], options: Sequence[str],
                  kernel_arguments: str = "") -> list[str]:
        """QEMU's, given a chardev for the far end of each connection."""
        arguments = [
            "-M", "q35", "-m", "1G", "-nodefaults", "-display", "none",
            "-serial", "stdio", "-d", "guest_errors",
            "-kernel", str(image() / "vmlinuz"),
            "-initrd", str(image() / "initramfs.cpio"),
            "-append", f"{KERNEL_ARGUMENTS} {kernel_arguments}", *options,
            "-netdev", f"{netdev},id=net0",
            "-device", f"{self.nic},netdev=net0,addr=10.0,multifunction=on,"
                       f"mac=52:54:00:00:00:{self.number:02x}",
            *(["-device", f"{device},id=rdma0,addr=10.1"] if device else []),
            # Each port's eventfds slow every turn of QEMU's main loop.
            "-device", f"virtio-serial,max_ports={len(channels)}",
            "-mon", "channel0,mode=control",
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
                shell.command = "boot"
                shell.wait(BOOT_SECONDS)
        except LabError:
            raise LabError(f"guest {self.number} did not boot:\n"
                           + self.log.read_text(errors="replace")) from None

    def start(self, command: str, seconds: int = COMMAND_SECONDS) -> Shell:
        """Starts a command, which the guest kills after that many seconds."""
        shell = next((s for s in self.shells if s.command is None), None)
        if shell is None:
            raise LabError(f"guest {self.number} has no free shell")
        shell.start(f"timeout -s KILL {seconds} sh -c {shlex.quote(command)}")
        return shell

    def run(self, command: str, seconds: int = COMMAND_SECONDS) -> str:
        """Returns the output of a command that must succeed."""
        return self.start(command, seconds).wait(seconds + 30).check()

    def configure(self, driver: str, mtu: int) -> None:
        """Brings up the network with the driver "pvrdma" or "rxe"."""
        second = self.tcp_address if self.tcp_address != self.ipv4 else ""
        self.run(f"lab-network {driver} {self.number} {mtu} {second}")

    def stats(self) -> dict[str, int]:
        return dict(self.monitor.execute("qom-get", path="rdma0",
                                         property="stats"))


class Guest(Machine):
    """A VM on this host."""

    def __init__(self, number: int, folder: Path, netdev: str, *,
                 device: str | None = "pvrdma", options: Sequence[str] = (),
                 kernel_arguments: str = "", ports: Sequence[str] = (),
                 pass_fds: Sequence[int] = ()) -> None:
        """The ports are chardevs for serial ports after the shells'."""
        if not QEMU.exists():
            raise LabError(f"{QEMU} is missing: run make")
        ours, theirs = zip(*(socket.socketpair() for _ in range(SHELLS + 1)))
        super().__init__(number, folder, ours)
        channels = [f"socket,fd={end.fileno()}" for end in theirs]
        command = [str(QEMU), "-accel", "tcg", *self.arguments(
            netdev, device, [*channels, *ports], options, kernel_arguments)]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                pass_fds=[*pass_fds, *(end.fileno() for end in theirs)])
        for end in theirs:
            end.close()

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        for connection in self.connections:
            connection.close()
