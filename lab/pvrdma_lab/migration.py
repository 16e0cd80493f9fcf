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


def check(result: Any) -> Any:
    if result["status"] != "completed":
        raise LabError(result.get("error-desc", result["status"]))
    return result


def send(guest: Guest, uri: str, downtime_ms: int = 300) -> Any:
    guest.monitor.execute("migrate-set-parameters", **{
        "max-bandwidth": 1 << 40, "downtime-limit": downtime_ms})
    guest.monitor.execute("migrate", uri=uri)
    return outcome(guest.monitor)


def take_back(guest: Guest, was_running: bool) -> None:
    """A QEMU that has sent its whole guest waits, whatever became of it."""
    execute = guest.monitor.execute
    execute("migrate_cancel")
    if execute("query-migrate"):
        outcome(guest.monitor)
    if execute("query-status")["status"] == "postmigrate":
        execute("cont")
        if not was_running:
            execute("stop")


def migrate(guest: Guest, downtime_ms: int = 300, *options: str) -> int:
    """Returns the milliseconds for which the guest was stopped.

    After a failure the guest goes on where it was.
    """
    uri = f"unix:guest{guest.number}.migration"
    was_running = guest.monitor.execute("query-status")["running"]
    target = guest.launch("-incoming", "defer", *options)
    with contextlib.ExitStack() as silence:
        try:
            for shell in guest.shells:
                silence.enter_context(shell.lock)
            monitor = Monitor(target.connections[0])
            monitor.execute("migrate-incoming", uri=uri,
                            **{"exit-on-error": False})
            sent = check(send(guest, uri, downtime_ms))
            check(outcome(monitor))
        except BaseException:
            target.stop()
            take_back(guest, was_running)
            raise
        guest.move_to(target, monitor)
    return int(sent["downtime"])


def through_file(guest: Guest, command: str, file: Path) -> None:
    guest.monitor.execute("migrate-set-parameters",
                          **{"max-bandwidth": 1 << 40})
    guest.monitor.execute(command, channels=[{
        "channel-type": "main",
        "addr": {"transport": "file", "filename": str(file), "offset": 0}}])
    check(outcome(guest.monitor))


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
