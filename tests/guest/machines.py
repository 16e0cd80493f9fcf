# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests outside a lab, for tests that choose QEMU's arguments themselves."""

import contextlib
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pvrdma_lab.errors import LabError
from pvrdma_lab.guest import COMMAND_SECONDS, Guest, Machine
from pvrdma_lab.server import Server


class ServedGuest(Guest):
    """A VM on a stock QEMU, whose device the server has under its name."""

    def __init__(self, number: int, folder: Path, server: Server,
                 **arguments: Any) -> None:
        self.server, self.name = server, f"node{number}"
        super().__init__(number, folder, server.qemu_arguments(self.name),
                         **arguments)

    def stats(self) -> dict[str, int]:
        return dict(self.server.monitor.execute("qom-get", path=self.name,
                                                property="stats"))


def stream_on(end: socket.socket) -> dict[str, Any]:
    """Guest arguments for a netdev on a connected socket."""
    return {"netdev": f"stream,addr.type=fd,addr.str={end.fileno()}",
            "pass_fds": [end.fileno()]}


@contextlib.contextmanager
def boot(folder: Path, *arguments: dict[str, Any]) -> Iterator[list[Guest]]:
    """Boots a guest for each set of arguments, and stops them afterwards."""
    with contextlib.ExitStack() as running:
        guests = []
        for number, these in enumerate(arguments, 1):
            kind = ServedGuest if "server" in these else Guest
            guests.append(kind(number, folder, **these))
            running.callback(guests[-1].stop)
        for guest in guests:
            guest.wait_for_boot()
        yield guests


def exchange(server: Machine, server_command: str, client: Machine,
             client_command: str,
             seconds: int = COMMAND_SECONDS,
             port: int | None = None) -> tuple[str, str]:
    """Runs a server, then its client. Returns their outputs if both pass.

    The server's port is needed where another program may be listening.
    """
    serving = server.start(f"exec {server_command}", seconds)
    try:
        server.run(f"lab-await-listener --timeout {seconds} {port or ''}",
                   seconds)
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
