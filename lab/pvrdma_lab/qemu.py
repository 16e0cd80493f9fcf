# SPDX-License-Identifier: GPL-2.0-or-later
"""QEMU's process, and the file server beside it."""

import os
import resource
import socket
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from .files import QEMU, TOOLS, debian_program, tool
from .processes import Process, connect, end, listen, spawn

# For each tag that a guest can mount, a slot and how its folder is served.
SHARES = {"work": ("13", ["--cache=auto"]),
          "root": ("15", ["--cache=always", "--readonly",
                          "--no-announce-submounts"])}
ALL_IDS = 2**32 - 1


def accelerator() -> list[str]:
    """QEMU's options for KVM, if this user can have it."""
    # Without these, KVM is a kind that cannot run an ordinary x86 kernel.
    flags = {"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split())
    if flags and os.access("/dev/kvm", os.R_OK | os.W_OK):
        return ["-accel", "kvm", "-cpu", "host"]
    return ["-accel", "tcg"]


def file_server() -> list[str]:
    """QEMU's 9p, and Debian 12's virtiofsd, would both block migration."""
    if TOOLS.exists():
        return [tool("virtiofsd")]
    return debian_program("virtiofsd", "usr/libexec/virtiofsd", "trixie")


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
            slot, options = SHARES[tag]
            theirs.append(self.serve_files(folder, options))
            command += [
                "-chardev", f"socket,id={tag},fd={theirs[-1].fileno()}",
                "-device",
                f"vhost-user-fs-pci,chardev={tag},tag={tag},addr={slot}"]
        self.process = self.spawn(
            command, [*pass_fds, *(each.fileno() for each in theirs)])
        for each in theirs:
            each.close()

    def spawn(self, command: list[str], pass_fds: list[int]) -> Process:
        self.processes.append(spawn(command, self.log, pass_fds))
        return self.processes[-1]

    def serve_files(self, folder: Path, options: list[str]) -> socket.socket:
        # It holds a descriptor for each file that the guest remembers.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        # Without root it can only make files as this user.
        owner = [f"--translate-{kind}=squash-guest:0:{ours}:{ALL_IDS}"
                 for kind, ours in (("uid", os.getuid()), ("gid", os.getgid()))
                 if os.getuid()]
        path = self.log.with_suffix(".files")
        with listen(path) as server:
            caller = connect(path)
            path.unlink()
            self.spawn([*file_server(), f"--fd={server.fileno()}",
                        f"--shared-dir={folder}", "--sandbox=none", *options,
                        *owner, "--inode-file-handles=never",
                        f"--rlimit-nofile={most}", "--log-level=error"],
                       [server.fileno()])
        return caller

    def stop(self) -> None:
        for process in reversed(self.processes):
            end(process)
        for connection in self.connections:
            connection.close()
