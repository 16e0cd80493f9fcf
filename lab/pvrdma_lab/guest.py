# SPDX-License-Identifier: GPL-2.0-or-later
"""One virtual machine."""

import base64
import functools
import shlex
import socket
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from .channel import LabError, Monitor, Shell

TOP = Path(__file__).resolve().parents[2]
QEMU = TOP / "build/bin/qemu-system-x86_64"

# The Debian suite whose kernel the guests run.
KERNEL = "bookworm"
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


def image(kernel: str = KERNEL) -> Path:
    """The folder with the guest's kernel and initramfs."""
    return cached_folder("lab/build-image.sh", kernel)


def tools_disk() -> list[str]:
    """QEMU's options for the disk with storage tools, MPI and Python."""
    disk = cached_folder("lab/build-tools.sh") / "tools.squashfs"
    # After the serial ports, whose names count devices.
    return ["-drive", f"file={disk},format=raw,readonly=on,if=none,id=tools",
            "-device", "virtio-blk,drive=tools,addr=12"]


class Machine:
    """Guest number n has the addresses 192.0.2.n and 2001:db8::n."""

    nic = "vmxnet3"
    kernel = KERNEL
    has_device = False
    uses_adapter = False

    def __init__(self, number: int, folder: Path,
                 connections: Sequence[socket.socket]) -> None:
        """The connections lead to its monitor, and then its shells."""
        self.number = number
        self.ipv4 = self.tcp_address = f"192.0.2.{number}"
        self.ipv6 = f"2001:db8::{number}"
        self.mac = bytes([0x52, 0x54, 0, 0, 0, number])
        self.log = folder / f"guest{number}.log"
        self.connect(connections)

    def connect(self, connections: Sequence[socket.socket]) -> None:
        self.connections = connections
        self.shells = [Shell(each) for each in connections[1:]]

    def arguments(self, netdev: str, device: str | None,
                  channels: Sequence[str], options: Sequence[str],
                  kernel_arguments: str = "") -> list[str]:
        """QEMU's, given a chardev for the far end of each connection."""
        self.has_device = device is not None
        arguments = [
            "-M", "q35", "-m", "1G", "-nodefaults", "-display", "none",
            "-serial", "stdio", "-d", "guest_errors",
            "-kernel", str(image(self.kernel) / "vmlinuz"),
            "-initrd", str(image(self.kernel) / "initramfs.cpio"),
            "-append", f"{KERNEL_ARGUMENTS} {kernel_arguments}", *options,
            "-netdev", f"{netdev},id=net0",
            "-device", f"{self.nic},netdev=net0,addr=10.0,multifunction=on,"
                       f"mac={self.mac.hex(':')}",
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

    def put(self, file: Path) -> str:
        """Copies a small file to the guest. Returns its path there."""
        path = f"/tmp/{file.name}"
        encoded = base64.b64encode(file.read_bytes()).decode()
        self.run(f"echo {encoded} | base64 -d >{path}; chmod +x {path}")
        return path

    def configure(self, driver: str, mtu: int) -> None:
        """Brings up the network with the driver "pvrdma" or "rxe"."""
        second = self.tcp_address if self.tcp_address != self.ipv4 else ""
        self.run(f"lab-network {driver} {self.number} {mtu} {second}")

    def stats(self) -> dict[str, int]:
        return dict(self.monitor.execute("qom-get", path="rdma0",
                                         property="stats"))


class Qemu:
    """A process, and the connections to its monitor and its guest's shells."""

    def __init__(self, arguments: Callable[[list[str]], list[str]], log: Path,
                 pass_fds: Sequence[int]) -> None:
        """`arguments` gets a chardev for each connection."""
        if not QEMU.exists():
            raise LabError(f"{QEMU} is missing: run make")
        self.connections, theirs = zip(*(socket.socketpair()
                                         for _ in range(SHELLS + 1)))
        channels = [f"socket,fd={end.fileno()}" for end in theirs]
        with log.open("a") as output:
            self.process = subprocess.Popen(
                [str(QEMU), "-accel", "tcg", *arguments(channels)],
                stdin=subprocess.DEVNULL, stdout=output, stderr=output,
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


class Guest(Machine):
    """A VM on this host."""

    def __init__(self, number: int, folder: Path, netdev: str, *,
                 device: str | None = "pvrdma", options: Sequence[str] = (),
                 kernel: str = KERNEL, kernel_arguments: str = "",
                 tools: bool = False, ports: Sequence[str] = (),
                 pass_fds: Sequence[int] = ()) -> None:
        """The ports are chardevs for serial ports after the shells'."""
        super().__init__(number, folder, [])
        self.kernel = kernel
        options = [*options, *(tools_disk() if tools else [])]

        def launch(*more: str) -> Qemu:
            return Qemu(lambda channels: [*self.arguments(
                netdev, device, [*channels, *ports], options,
                kernel_arguments), *more], self.log, pass_fds)

        self.launch = launch
        self.qemu = launch()
        self.connect(self.qemu.connections)

    @property
    def process(self) -> "subprocess.Popen[bytes]":
        return self.qemu.process

    def move_to(self, qemu: Qemu, monitor: Monitor) -> None:
        """Ends this QEMU, as the guest now runs in that one."""
        old, self.qemu = self.qemu, qemu
        old.process.terminate()
        for shell, connection in zip(self.shells, qemu.connections[1:]):
            shell.reconnect(connection)
        old.stop()
        self.connections = qemu.connections
        self.monitor = monitor

    def stop(self) -> None:
        self.qemu.stop()
