# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests that have just booted, kept in the cache for the next start."""

import contextlib
import os
import re
import tempfile
from pathlib import Path

from .errors import LabError
from .files import cache_folder
from .guest import Guest
from .kernels import digest
from .migration import save

# Each takes about 200 MB.
KEPT = 8


def file_for(files: list[Path], *settings: object) -> Path:
    """Any change to these, or to the processor, gives another name."""
    processor = set(re.findall(r"^(?:model name|flags).*",
                               Path("/proc/cpuinfo").read_text(), re.M))
    # A bundle that is unpacked again has the same times and sizes.
    versions = [(each, int(each.stat().st_mtime), each.stat().st_size)
                for each in files]
    return (cache_folder() / "boots"
            / digest(sorted(processor), versions, settings))


def keep(guest: Guest, file: Path) -> None:
    """A cache that is full or read-only only costs the next start time."""
    with contextlib.suppress(OSError, LabError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent.parent) as work:
            save(guest, Path(work, "boot"))
            Path(work, "boot").replace(file)
        for old in sorted(file.parent.iterdir(), key=os.path.getmtime)[:-KEPT]:
            old.unlink()
