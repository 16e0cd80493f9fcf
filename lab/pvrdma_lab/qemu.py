# SPDX-License-Identifier: GPL-2.0-or-later
"""QEMU's process, and the file server beside it."""

import os
import socket
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from . import file_server
from .errors import LabError
from .files import QEMU
from .processes import Process, end, spawn

SHARE_SLOTS = {"work": "13", "root": "15"}


def has_kvm() -> bool:
    # Without these, KVM is a kind that cannot run an ordinary x86 kernel.
    flags = {"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split())
    return bool(flags) and os.access("/dev/kvm", os.R_OK | os.W_OK)


def accelerator(wanted: str = "auto") -> list[str]:
    """QEMU's options for a choice of --accel, and for the best CPU."""
    if wanted in ("auto", "kvm") and has_kvm():
        return ["-accel", "kvm", "-cpu", "host"]
    if wanted == "kvm":
        raise LabError("KVM needs a processor with VT-x or AMD-V, and the "
                       "right to open /dev/kvm: leave --accel out to emulate")
    # All the instructions that TCG has. The flags that are off add none: they
    # make Linux use deeper page tables and "rep movsb", which TCG runs slowly.
    return ["-accel", "tcg,thread=single" if wanted == "tcg-single" else "tcg",
            "-cpu", "max,la57=off,erms=off,fsrm=off,fsrs=off"]


class Qemu:
    """A process, and the connections to its monitor and its guest's shells."""

    def __init__(self, arguments: Callable[[list[str]], list[str]], log: Path,
                 shells: int, pass_fds: Sequence[int],
                 shares: Mapping[str, Path] | None,
                 program: Path = QEMU) -> None:
        """`arguments` gets a chardev for each connection."""
        self.log = log
        self.processes: list[Process] = []
        pairs = [socket.socketpair() for _ in range(shells + 1)]
        self.connections = [ours for ours, _ in pairs]
        theirs = [each for _, each in pairs]
        command = [str(program),
                   *arguments([f"socket,fd={each.fileno()}"
                               for each in theirs])]
        for tag, folder in (shares or {}).items():
            process, connection = file_server.serve(tag, folder, log)
            self.processes.append(process)
            theirs.append(connection)
            command += [
                "-chardev", f"socket,id={tag},fd={connection.fileno()}",
                "-device", f"vhost-user-fs-pci,chardev={tag},tag={tag},"
                           f"addr={SHARE_SLOTS[tag]}"]
        self.process = spawn(
            command, log, [*pass_fds, *(each.fileno() for each in theirs)])
        self.processes.append(self.process)
        for each in theirs:
            each.close()

    def stop(self) -> None:
        for process in reversed(self.processes):
            end(process)
        for connection in self.connections:
            connection.close()
