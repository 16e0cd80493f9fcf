# SPDX-License-Identifier: GPL-2.0-or-later
"""Two guests on one cable, of each kind of netdev."""

import contextlib
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from machines import boot, stream_on
from pvrdma_lab.guest import Guest


def tcp_pair() -> tuple[socket.socket, socket.socket]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        caller = socket.create_connection(listener.getsockname())
        ends = caller, listener.accept()[0]
    for end in ends:
        # As small as a UNIX socket's, to keep the queueing delay down.
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 100000)
    return ends


def free_udp_ports() -> list[int]:
    with socket.socket(type=socket.SOCK_DGRAM) as one, \
            socket.socket(type=socket.SOCK_DGRAM) as other:
        for end in (one, other):
            end.bind(("127.0.0.1", 0))
        return [end.getsockname()[1] for end in (one, other)]


@contextlib.contextmanager
def cable(kind: str, folder: Path) -> Iterator[list[dict[str, Any]]]:
    """Guest arguments for the ends of a stream, tcp, dgram or udp link."""
    if kind == "dgram":
        yield [{"netdev": f"dgram,local.type=unix,local.path={folder}/{here},"
                          f"remote.type=unix,remote.path={folder}/{there}"}
               for here, there in (("a", "b"), ("b", "a"))]
        return
    if kind == "udp":
        ports = free_udp_ports()
        yield [{"netdev": "dgram,local.type=inet,local.host=127.0.0.1,"
                          f"local.port={here},remote.type=inet,"
                          f"remote.host=127.0.0.1,remote.port={there}"}
               for here, there in (ports, ports[::-1])]
        return
    left, right = tcp_pair() if kind == "tcp" else socket.socketpair()
    with left, right:
        yield [stream_on(left), stream_on(right)]


@contextlib.contextmanager
def boot_pair(kind: str, first: dict[str, Any] | None = None,
              second: dict[str, Any] | None = None) -> Iterator[list[Guest]]:
    with tempfile.TemporaryDirectory(prefix="pvrdma-") as name, \
            cable(kind, Path(name)) as ends, \
            boot(Path(name), ends[0] | (first or {}),
                 ends[1] | (second or {})) as guests:
        yield guests
