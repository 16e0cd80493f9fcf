# SPDX-License-Identifier: GPL-2.0-or-later
"""Two guests on one cable, and client-server programs between them."""

import contextlib
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .errors import LabError
from .guest import COMMAND_SECONDS, Guest, Machine


def tcp_pair() -> tuple[socket.socket, socket.socket]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        caller = socket.create_connection(listener.getsockname())
        ends = caller, listener.accept()[0]
    for end in ends:
        # As small as a UNIX socket's, to keep the queueing delay down.
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 100000)
    return ends


@contextlib.contextmanager
def cable(kind: str, folder: Path) -> Iterator[list[dict[str, Any]]]:
    """Guest arguments for the ends of a "stream", "tcp" or "dgram" link."""
    if kind == "dgram":
        yield [{"netdev": f"dgram,local.type=unix,local.path={folder}/{here},"
                          f"remote.type=unix,remote.path={folder}/{there}"}
               for here, there in (("a", "b"), ("b", "a"))]
        return
    left, right = tcp_pair() if kind == "tcp" else socket.socketpair()
    with left, right:
        yield [{"netdev": f"stream,addr.type=fd,addr.str={end.fileno()}",
                "pass_fds": [end.fileno()]} for end in (left, right)]


@contextlib.contextmanager
def boot(folder: Path, *arguments: dict[str, Any]) -> Iterator[list[Guest]]:
    """Boots a guest for each set of arguments, and stops them afterwards."""
    with contextlib.ExitStack() as running:
        guests = []
        for number, these in enumerate(arguments, 1):
            guests.append(Guest(number, folder, **these))
            running.callback(guests[-1].stop)
        for guest in guests:
            guest.wait_for_boot()
        yield guests


@contextlib.contextmanager
def boot_pair(kind: str, first: dict[str, Any] | None = None,
              second: dict[str, Any] | None = None) -> Iterator[list[Guest]]:
    with tempfile.TemporaryDirectory(prefix="pvrdma-") as name, \
            cable(kind, Path(name)) as ends, \
            boot(Path(name), ends[0] | (first or {}),
                 ends[1] | (second or {})) as guests:
        yield guests


def exchange(server: Machine, server_command: str, client: Machine,
             client_command: str,
             seconds: int = COMMAND_SECONDS) -> tuple[str, str]:
    """Runs a server, then its client. Returns their outputs if both pass."""
    serving = server.start(f"exec {server_command}", seconds)
    try:
        server.run("lab-await-listener", seconds)
        called = client.start(f"exec {client_command}",
                              seconds).wait(seconds + 30)
        if called.status:
            program = server_command.split()[0]
            server.run(f"killall -q {program} || true")
    finally:
        served = serving.wait(seconds + 30)
    if called.status or served.status:
        raise LabError("\n".join(
            f"'{result.command}' exited with {result.status}:\n{result.output}"
            for result in (served, called)))
    return served.output, called.output
