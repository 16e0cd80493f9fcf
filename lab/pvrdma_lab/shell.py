# SPDX-License-Identifier: GPL-2.0-or-later
"""Commands in a guest, through lab/guest/agent."""

import select
import socket
import struct
import threading
import time
from collections import deque
from dataclasses import dataclass

from .errors import LabError

RUN, RUN_ON_TERMINAL, INPUT, WINDOW, SIGNAL, MULTIPLEX = b"RTIWSM"
BOOTED, TOOK_INPUT, OUTPUT, ERRORS, EXITED = b"BAOEX"
HEADER = struct.Struct("<BH")
MAX_BYTES = 0xffff


class Messages:
    """The agent's messages on a socket, which a migration replaces."""

    def __init__(self, connection: socket.socket) -> None:
        self.connections = deque([connection])
        self.unread = b""
        # Held while the guest moves, as its old QEMU would lose a message.
        self.lock = threading.RLock()

    def reconnect(self, connection: socket.socket) -> None:
        """What the old connection still holds comes first."""
        self.connections.append(connection)

    def send(self, kind: int, data: bytes = b"") -> None:
        if len(data) > MAX_BYTES:
            raise LabError(f"a command has at most {MAX_BYTES} bytes")
        with self.lock:
            self.connections[-1].sendall(HEADER.pack(kind, len(data)) + data)

    def read_more(self, deadline: float | None) -> None:
        left = deadline and max(deadline - time.monotonic(), 0)
        waiter = select.poll()
        waiter.register(self.connections[0], select.POLLIN)
        if not waiter.poll(left and left * 1000):
            raise TimeoutError
        try:
            more = self.connections[0].recv(MAX_BYTES)
        except ConnectionError:
            more = b""
        self.unread += more
        if not more:
            with self.lock:
                if len(self.connections) == 1:
                    raise ConnectionError
                self.connections.popleft().close()

    def receive(self, deadline: float | None = None) -> tuple[int, bytes]:
        """Raises TimeoutError or ConnectionError if none comes."""
        while True:
            if len(self.unread) >= HEADER.size:
                kind, length = HEADER.unpack_from(self.unread)
                end = HEADER.size + length
                if len(self.unread) >= end:
                    data = self.unread[HEADER.size:end]
                    self.unread = self.unread[end:]
                    return kind, data
            self.read_more(deadline)

    def close(self) -> None:
        for connection in self.connections:
            connection.close()


@dataclass
class Result:
    command: str
    status: int
    output: str

    def check(self) -> str:
        if self.status:
            raise LabError(f"'{self.command}' exited with {self.status}:\n"
                           f"{self.output}")
        return self.output


class Shell(Messages):
    """Runs one command at a time."""

    command: str | None = None

    def start(self, command: str, stdin: bytes = b"") -> None:
        self.send(RUN, f"exec 2>&1; {command}".encode())
        self.command = command
        self.send(INPUT, stdin)

    def wait(self, seconds: float, end: int = EXITED) -> Result:
        deadline = time.monotonic() + seconds
        kind, output = None, b""
        try:
            while kind != end:
                kind, data = self.receive(deadline)
                if kind == OUTPUT:
                    output += data
                elif kind == TOOK_INPUT:
                    self.send(INPUT)
        except (TimeoutError, ConnectionError):
            raise LabError(f"no answer to '{self.command}':\n"
                           + output.decode(errors="replace")) from None
        command, self.command = self.command, None
        return Result(command or "", int.from_bytes(data, "little"),
                      output.decode(errors="replace"))
