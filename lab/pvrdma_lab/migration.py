# SPDX-License-Identifier: GPL-2.0-or-later
"""Moves a guest on a switch to a new QEMU, or to a file and back."""

import contextlib
import time
from pathlib import Path
from typing import Any

from .errors import LabError
from .guest import Guest
from .monitor import Monitor

PATIENCE_SECONDS = 300


def outcome(monitor: Monitor) -> Any:
    """What query-migrate says once the migration has ended."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        progress = monitor.execute("query-migrate")
        if progress.get("status") in ("completed", "failed", "cancelled"):
            return progress
        time.sleep(0.02)
    raise LabError(f"the migration does not end: {progress}")


def send(guest: Guest, uri: str, downtime_ms: int = 300) -> Any:
    guest.monitor.execute("migrate-set-parameters", **{
        "max-bandwidth": 1 << 40, "downtime-limit": downtime_ms})
    guest.monitor.execute("migrate", uri=uri)
    return outcome(guest.monitor)


def migrate(guest: Guest, downtime_ms: int = 300, *options: str) -> int:
    """Returns the milliseconds for which the guest was stopped."""
    uri = f"unix:guest{guest.number}.migration"
    target = guest.launch("-incoming", uri, *options)
    with contextlib.ExitStack() as silence:
        try:
            for shell in guest.shells:
                silence.enter_context(shell.lock)
            monitor = Monitor(target.connections[0])
            sent = send(guest, uri, downtime_ms)
            if sent["status"] != "completed":
                raise LabError(
                    f"the migration failed: {sent.get('error-desc')}")
            outcome(monitor)
        except BaseException:
            target.stop()
            raise
        guest.move_to(target, monitor)
    return int(sent["downtime"])


def through_file(guest: Guest, command: str, file: Path) -> None:
    guest.monitor.execute("migrate-set-parameters",
                          **{"max-bandwidth": 1 << 40})
    guest.monitor.execute(command, channels=[{
        "channel-type": "main",
        "addr": {"transport": "file", "filename": str(file), "offset": 0}}])
    result = outcome(guest.monitor)
    if result["status"] != "completed":
        raise LabError(f"{command} failed: {result.get('error-desc')}")


def save(guest: Guest, file: Path) -> None:
    guest.monitor.execute("stop")
    try:
        through_file(guest, "migrate", file)
    finally:
        guest.monitor.execute("cont")


def restore(guest: Guest, file: Path) -> None:
    """Its QEMU must have "-incoming defer"."""
    through_file(guest, "migrate-incoming", file)
    guest.monitor.execute("cont")
