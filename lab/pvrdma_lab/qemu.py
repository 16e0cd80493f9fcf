# SPDX-License-Identifier: GPL-2.0-or-later
"""QEMU's process, and the file server beside it."""

import os
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

from .files import QEMU, debian_program
from .processes import Process, connect, end, listen, spawn


def accelerator() -> list[str]:
    """QEMU's options for KVM, if this user can have it."""
    # Without these, KVM is a kind that cannot run an ordinary x86 kernel.
    flags = {"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split())
    if flags and os.access("/dev/kvm", os.R_OK | os.W_OK):
        return ["-accel", "kvm", "-cpu", "host"]
    return ["-accel", "tcg"]


def file_server() -> list[str]:
    """QEMU's 9p, and Debian 12's virtiofsd, would both block migration."""
    return debian_program("virtiofsd", "usr/libexec/virtiofsd", "trixie")


class Qemu:
    """A process, and the connections to its monitor and its guest's shells.

    Start it from the main thread: it is killed when its starter ends.
    """

    def __init__(self, arguments: Callable[[list[str]], list[str]], log: Path,
                 shells: int, pass_fds: Sequence[int],
                 share: Path | None, program: Path = QEMU) -> None:
        """`arguments` gets a chardev for each connection."""
        self.log = log
        self.processes: list[Process] = []
        pairs = [socket.socketpair() for _ in range(shells + 1)]
        self.connections = [ours for ours, _ in pairs]
        theirs = [each for _, each in pairs]
        command = [str(program),
                   *arguments([f"socket,fd={each.fileno()}"
                               for each in theirs])]
        if share:
            theirs.append(self.serve_files(share))
            command += [
                "-chardev", f"socket,id=work,fd={theirs[-1].fileno()}",
                "-device", "vhost-user-fs-pci,chardev=work,tag=work,addr=13"]
        self.process = self.spawn(
            command, [*pass_fds, *(each.fileno() for each in theirs)])
        for each in theirs:
            each.close()

    def spawn(self, command: list[str], pass_fds: list[int]) -> Process:
        self.processes.append(spawn(command, self.log, pass_fds))
        return self.processes[-1]

    def serve_files(self, folder: Path) -> socket.socket:
        path = self.log.with_suffix(".files")
        with listen(path) as server:
            caller = connect(path)
            path.unlink()
            self.spawn([*file_server(), f"--fd={server.fileno()}",
                        f"--shared-dir={folder}", "--sandbox=none",
                        "--cache=never", "--inode-file-handles=never",
                        "--rlimit-nofile=0", "--log-level=error"],
                       [server.fileno()])
        return caller

    def stop(self) -> None:
        for process in reversed(self.processes):
            end(process)
        for connection in self.connections:
            connection.close()
