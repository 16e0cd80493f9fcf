# SPDX-License-Identifier: GPL-2.0-or-later
"""virtiofsd, confined to the folder that it serves.

QEMU's 9p, and Debian 12's virtiofsd, would both block migration.
"""

import contextlib
import functools
import os
import re
import resource
import socket
import tempfile
from pathlib import Path

from . import landlock
from .files import TOOLS, cached_folder
from .processes import Process, connect, listen, spawn

# For each tag that a guest can mount: its rights, and virtiofsd's options.
SHARES = {"work": (landlock.READ_WRITE, ["--cache=auto"]),
          "root": (landlock.READ, ["--cache=always", "--readonly",
                                   "--no-announce-submounts"])}
# As root, virtiofsd exits unless it can keep each of these, or is told not to.
CAPABILITIES = {"chown": 0, "dac_override": 1, "fowner": 3, "fsetid": 4,
                "setgid": 6, "setuid": 7, "setfcap": 31}
ALL_IDS = 2**32 - 1


def home() -> Path:
    """The root that has the program and its libraries."""
    if TOOLS.exists():
        return TOOLS / "virtiofsd"
    return cached_folder("scripts/fetch-program.sh", "virtiofsd", "trixie")


def program() -> list[str | Path]:
    return [home() / "usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2",
            "--inhibit-cache", "--library-path",
            "$ORIGIN/../lib/x86_64-linux-gnu",
            home() / "usr/libexec/virtiofsd"]


def privilege_options() -> list[str]:
    held = int(re.findall(r"CapEff:\s*(\w+)",
                          Path("/proc/self/status").read_text())[0], 16)
    lacking = {name for name, bit in CAPABILITIES.items()
               if os.getuid() or not held >> bit & 1}
    # No guest may make a device on the host.
    options = ["--modcaps=" + ":".join(f"-{name}"
                                       for name in ("mknod", *lacking))]
    if lacking & {"chown", "setuid", "setgid"}:
        # It can only make files as this user.
        options += [f"--translate-{kind}=squash-guest:0:{ours}:{ALL_IDS}"
                    for kind, ours in (("uid", os.getuid()),
                                       ("gid", os.getgid()))]
    return options


def start(tag: str, folder: Path, log: Path,
          sandbox: str) -> tuple[Process, socket.socket]:
    rights, options = SHARES[tag]
    # It holds a descriptor for each file that the guest remembers.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    path = log.with_suffix(".files")
    # It reads its mounts and ids in /proc. Landlock still hides other
    # processes' memory, environment and descriptors there.
    rules = {home(): landlock.READ | landlock.EXECUTE,
             Path("/proc"): landlock.READ_FILE}
    rules[folder] = rules.get(folder, 0) | rights
    with listen(path) as server, (landlock.ruleset(rules)
                                  if landlock.is_usable()
                                  else contextlib.nullcontext()) as confine:
        caller = connect(path)
        path.unlink()
        process = spawn([
            *program(), f"--fd={server.fileno()}", f"--shared-dir={folder}",
            f"--sandbox={sandbox}", *options, *privilege_options(),
            "--inode-file-handles=never", f"--rlimit-nofile={most}",
            # The guest may remember a file that has been deleted since.
            "--migration-on-error=guest-error", "--migration-confirm-paths",
            "--log-level=error"], log, [server.fileno()], confine)
    return process, caller


@functools.cache
def own_sandbox(tag: str, folder: Path) -> str:
    """virtiofsd's, for a kernel without Landlock: the first that starts."""
    for sandbox in () if landlock.is_usable() else ("namespace", "chroot"):
        with tempfile.TemporaryDirectory() as work:
            process, caller = start(tag, folder, Path(work, "log"), sandbox)
            caller.close()
            if process.wait() == 0:
                return sandbox
    return "none"


def warning(tag: str, folder: Path) -> str | None:
    if landlock.is_usable():
        return None
    means = {"namespace": "namespaces", "chroot": "chroot",
             "none": "seccomp alone, so a hostile guest kernel could reach "
                     "your other files"}[own_sandbox(tag, folder)]
    return ("this kernel has no Landlock, or one from before Linux 5.19: the "
            f"file server for {folder} is confined by {means}")


def serve(tag: str, folder: Path, log: Path) -> tuple[Process, socket.socket]:
    """Returns the process, and the connection to it for QEMU."""
    return start(tag, folder, log, own_sandbox(tag, folder))
