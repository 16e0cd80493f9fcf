# SPDX-License-Identifier: GPL-2.0-or-later
"""A server and its client, as one call."""

import time
from dataclasses import dataclass
from subprocess import CompletedProcess
from typing import Any

from .node import POLL_SECONDS
from .process import TIMED_OUT, Process
from .script import as_line

# After one end's failure, for the other to say what it saw.
LAST_WORDS_SECONDS = 2
# For a server to end after its client has.
SERVER_SECONDS = 30


@dataclass
class Pair:
    server: CompletedProcess[Any]
    client: CompletedProcess[Any]
    # Of the end that failed first, and 0 if neither did.
    returncode: int
    # What went wrong, for people.
    failure: str


def ends_within(process: Process, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return process.poll() is not None


def name_of(process: Process) -> str:
    return f"{process.node_name}: '{as_line(process.args)}'"


def outcome(server: Process, client: Process, timeout: float | None,
            stop_server: bool) -> tuple[int, str]:
    started = time.monotonic()
    while not server.poll() and not ends_within(client, POLL_SECONDS):
        if timeout is not None and time.monotonic() - started > timeout:
            return TIMED_OUT, (f"{name_of(client)} timed out after "
                               f"{timeout:g} s")
    if client.poll() == 0 and not stop_server and not ends_within(
            server, SERVER_SECONDS):
        return TIMED_OUT, (f"{name_of(server)} goes on after its client: give "
                           "--stop-server (stop_server=True) if it should")
    for one, other in ((client, server), (server, client)):
        if status := one.poll():
            ends_within(other, LAST_WORDS_SECONDS)
            return status, f"{name_of(one)} exited with {status}"
    return 0, ""
