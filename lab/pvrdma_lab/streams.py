# SPDX-License-Identifier: GPL-2.0-or-later
"""Many commands at once, on one of a guest's shells."""

import contextlib
import queue
import socket
import threading

from .errors import LabError
from .shell import MULTIPLEX, Result, Shell

OPEN, DATA, CREDIT, CLOSE = b"odcx"
# As in lab/guest/agent/streams.c.
STREAMS = 256
DATA_BYTES = 32768


class Streams:
    """Each joins a socket to an agent of its own."""

    def __init__(self, shell: Shell) -> None:
        self.shell = shell
        self.lock = threading.Lock()
        self.outboxes: dict[int, queue.SimpleQueue[bytes]] = {}
        self.ended = False
        shell.send(MULTIPLEX)
        threading.Thread(target=self.sort, daemon=True).start()

    def sort(self) -> None:
        with contextlib.suppress(OSError, ValueError, KeyError, IndexError):
            while True:
                kind, data = self.shell.receive()
                self.outboxes[data[0]].put(data[1:] if kind == DATA else b"")
        with self.lock:
            self.ended = True
            for outbox in self.outboxes.values():
                outbox.put(b"")

    def send(self, kind: int, number: int, data: bytes = b"") -> None:
        with contextlib.suppress(OSError):
            self.shell.send(kind, bytes([number]) + data)

    def reserve(self) -> int:
        with self.lock:
            if self.ended:
                raise LabError("the node has stopped")
            for number in range(STREAMS):
                if number not in self.outboxes:
                    self.outboxes[number] = queue.SimpleQueue()
                    return number
        raise LabError(f"the node is running {STREAMS} commands, which is "
                       "its limit")

    def run(self, command: str, seconds: float) -> Result:
        """For the lab's own commands. One that takes too long is killed."""
        number = self.reserve()
        ours, theirs = socket.socketpair()

        def relay() -> None:
            with theirs:
                self.relay(number, theirs)

        threading.Thread(target=relay, daemon=True).start()
        with ours:
            shell = Shell(ours)
            shell.start(command)
            return shell.wait(seconds)

    def relay(self, number: int, client: socket.socket) -> None:
        """Until either end closes, which also ends the command."""
        def to_guest() -> None:
            with contextlib.suppress(OSError):
                while data := client.recv(DATA_BYTES):
                    self.send(DATA, number, data)
            self.send(CLOSE, number)

        self.send(OPEN, number)
        sender = threading.Thread(target=to_guest, daemon=True)
        sender.start()
        while data := self.outboxes[number].get():
            with contextlib.suppress(OSError):
                client.sendall(data)
            self.send(CREDIT, number)
        with contextlib.suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)
        sender.join()
        with self.lock:
            del self.outboxes[number]
