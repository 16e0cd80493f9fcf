# SPDX-License-Identifier: GPL-2.0-or-later
"""A switch for stream netdevs, whose frames a test can read and change."""

import random
import select
import socket
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

LENGTH = struct.Struct(">I")
QUEUE_BYTES = 4 << 20
ROCE_PORT = (4791).to_bytes(2, "big")
IPV4, IPV6, UDP = b"\x08\x00", b"\x86\xdd", 17
IP = 14  # the header's place in a frame


def netdev_for(path: Path) -> str:
    return f"stream,addr.type=unix,addr.path={path}"


def is_roce(frame: bytes) -> bool:
    if frame[12:IP] == IPV4:
        return frame[IP + 22:IP + 24] == ROCE_PORT and frame[IP + 9] == UDP
    return (frame[12:IP] == IPV6 and frame[IP + 42:IP + 44] == ROCE_PORT
            and frame[IP + 6] == UDP)


@dataclass(eq=False)
class Port:
    connection: socket.socket
    received: bytes = b""
    queue: bytearray = field(default_factory=bytearray)

    def fileno(self) -> int:
        return self.connection.fileno()

    def enqueue(self, frame: bytes) -> None:
        if frame and len(self.queue) < QUEUE_BYTES:
            self.queue += LENGTH.pack(len(frame))
            self.queue += frame


class Switch:
    """Runs in a thread. Give any number of guests its netdev."""

    def __init__(self, path: Path) -> None:
        self.netdev = netdev_for(path)
        self.taps: list[Callable[[bytes], None]] = []
        self.random = random.Random(1)
        self.ports: list[Port] = []
        self.learnt: dict[bytes, Port] = {}
        self.listener = socket.create_server(str(path), family=socket.AF_UNIX)
        self.stopper, self.stopped = socket.socketpair()
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def stop(self) -> None:
        self.stopper.close()
        self.thread.join()
        for each in (self.stopped, self.listener,
                     *(port.connection for port in self.ports)):
            each.close()

    def deliver(self, frame: bytes, port: Port) -> None:
        port.enqueue(frame)

    def take(self, frame: bytes, source: Port) -> None:
        for tap in tuple(self.taps):
            tap(frame)
        self.learnt[frame[6:12]] = source
        self.forward(frame, source)

    def forward_due(self) -> float | None:
        """Returns the seconds until there is more to do."""
        return None

    def forward(self, frame: bytes, source: Port) -> None:
        known = self.learnt.get(frame[:6])
        for port in [known] if known else self.ports:
            if port is not source:
                self.deliver(frame, port)

    def receive(self, port: Port) -> None:
        try:
            more = port.connection.recv(1 << 18)
        except ConnectionError:
            more = b""
        if not more:
            port.connection.close()
            self.ports.remove(port)
            self.learnt = {mac: where for mac, where in self.learnt.items()
                           if where is not port}
        data, at = port.received + more, 0
        while at + LENGTH.size <= len(data):
            end = at + LENGTH.size + LENGTH.unpack_from(data, at)[0]
            if end > len(data):
                break
            self.take(data[at + LENGTH.size:end], port)
            at = end
        port.received = data[at:]

    def serve(self) -> None:
        while True:
            seconds = self.forward_due()
            readable, _, _ = select.select(
                [self.stopped, self.listener, *self.ports],
                [port for port in self.ports if port.queue], [], seconds)
            if self.stopped in readable:
                return
            if self.listener in readable:
                self.ports.append(Port(self.listener.accept()[0]))
            for port in [each for each in self.ports if each in readable]:
                self.receive(port)
            for port in self.ports:
                self.send(port)

    def send(self, port: Port) -> None:
        try:
            if port.queue:
                del port.queue[:port.connection.send(port.queue,
                                                     socket.MSG_DONTWAIT)]
        except (BlockingIOError, ConnectionError):
            pass
