# SPDX-License-Identifier: GPL-2.0-or-later
"""Where the programs are, and the things that are fetched on first use."""

import functools
import os
import subprocess
from pathlib import Path

from .errors import LabError

TOP = Path(__file__).resolve().parents[2]
# An installation has no checkout, and its programs are directly under TOP.
BUILD = (Path(os.environ.get("PVRDMA_BUILD", TOP / "build"))
         if (TOP / "Makefile").exists() else TOP)
QEMU = BUILD / "bin/qemu-system-x86_64"
SERVER = BUILD / "bin/pvrdma-server"
# The Debian suite whose kernel the guests run.
KERNEL = "bookworm"
# The bundle comes with these.
PREBUILT, TOOLS = TOP / "guest", TOP / "tools"
# After the serial ports, whose names count devices.
DISK_SLOTS = {"modules": "11", "tools": "12"}


def cache_folder() -> Path:
    """As scripts/common.sh has it."""
    caches = (os.environ.get("XDG_CACHE_HOME")
              or os.path.expanduser("~/.cache"))
    return Path(os.environ.get("PVRDMA_CACHE") or f"{caches}/pvrdma"
                ).absolute()


def tool(name: str) -> str:
    return str(TOOLS / name) if TOOLS.exists() else name


def escaped(value: object) -> str:
    """As a value in one of QEMU's lists of options."""
    return str(value).replace(",", ",,")


@functools.cache
def cached_folder(script: str, *arguments: str) -> Path:
    """What a script prints, once it has filled that folder."""
    built = subprocess.run([TOP / script, *arguments], text=True,
                           stdout=subprocess.PIPE)
    if built.returncode:
        raise LabError(f"{script} failed")
    return Path(built.stdout.strip())


def image(kernel: str = KERNEL, architecture: str = "amd64") -> Path:
    """The folder with the guest's kernel and initramfs."""
    if (kernel, architecture) == (KERNEL, "amd64") and PREBUILT.exists():
        return PREBUILT
    return cached_folder("lab/build-image.sh", kernel, architecture)


def all_modules(kernel: str) -> Path:
    return (PREBUILT if kernel == KERNEL and PREBUILT.exists() else
            cached_folder("lab/build-modules.sh", kernel)) / "modules.squashfs"


def disk(file: Path) -> list[str]:
    """QEMU's options for a squashfs, which the guest finds by its name."""
    name = file.stem
    return ["-drive", f"file={escaped(file)},format=raw,readonly=on,if=none,"
                      f"id={name}",
            "-device", f"virtio-blk,drive={name},serial={name},"
                       f"addr={DISK_SLOTS[name]}"]


def tools_disk(*packages: str) -> list[str]:
    """QEMU's options for a disk with these packages, or else the tests'."""
    return disk(cached_folder("lab/build-tools.sh", *packages)
                / "tools.squashfs")


def debian_program(package: str, path: str, suite: str) -> list[str]:
    """The command for a program that is unpacked with its own libraries."""
    root = cached_folder("scripts/fetch-program.sh", package, suite)
    folders = [root / each / "x86_64-linux-gnu" for each in ("usr/lib", "lib")]
    loader = next(found for folder in folders
                  for found in folder.glob("ld-linux-x86-64.so.2"))
    return [str(loader), "--library-path", ":".join(map(str, folders)),
            str(root / path)]
