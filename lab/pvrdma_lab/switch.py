# SPDX-License-Identifier: GPL-2.0-or-later
"""A learning switch for stream netdevs, which can also mistreat RoCE frames.

It needs no root and no kernel module. A Linux bridge would need netem for the
mistreatment, and VDE's switch has no jumbo frames.
"""

import random
import select
import socket
import struct
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

LENGTH = struct.Struct(">I")
QUEUE_BYTES = 4 << 20
REORDER_SECONDS = 0.002
DELAYED_FRAMES = 16384
ROCE_PORT = (4791).to_bytes(2, "big")
IPV4, IPV6, UDP = b"\x08\x00", b"\x86\xdd", 17
IP = 14  # the header's place in a frame
UDP_BYTES = 8
RESPONSES = range(0x0d, 0x13)


def netdev_for(path: Path) -> str:
    return f"stream,addr.type=unix,addr.path={path}"


def is_roce(frame: bytes) -> bool:
    if frame[12:IP] == IPV4:
        return frame[IP + 22:IP + 24] == ROCE_PORT and frame[IP + 9] == UDP
    return (frame[12:IP] == IPV6 and frame[IP + 42:IP + 44] == ROCE_PORT
            and frame[IP + 6] == UDP)


def is_own_request_or_its_ack(frame: bytes, mac: bytes) -> bool:
    opcode = frame[IP + (20 if frame[12:IP] == IPV4 else 40) + UDP_BYTES]
    if frame[:6] == mac:
        return opcode in RESPONSES
    return frame[6:12] == mac and opcode not in RESPONSES


def mark_congestion(frame: bytes) -> bytes:
    """Marks an IPv4 packet, if its sender can take the hint."""
    if frame[12:IP] != IPV4 or not frame[IP + 1] & 3:
        return frame
    header = bytearray(frame[IP:IP + 20])
    header[1] |= 3
    header[10:12] = bytes(2)
    checksum = -int.from_bytes(header, "big") % 0xffff
    header[10:12] = checksum.to_bytes(2, "big")
    return frame[:IP] + header + frame[IP + 20:]


@dataclass
class Weather:
    """The chance of each thing that can befall a RoCE frame."""
    loss: float = 0
    duplication: float = 0
    reordering: float = 0
    marking: float = 0
    # Seconds, for every frame.
    delay: float = 0
    # The MAC of a guest that must never have to send a request again.
    sheltered: bytes = b""


@dataclass(eq=False)
class Port:
    connection: socket.socket
    received: bytes = b""
    queue: bytearray = field(default_factory=bytearray)
    overtaken: bytes = b""

    def fileno(self) -> int:
        return self.connection.fileno()

    def enqueue(self, frame: bytes) -> None:
        if frame and len(self.queue) < QUEUE_BYTES:
            self.queue += LENGTH.pack(len(frame))
            self.queue += frame

    def release(self) -> None:
        self.enqueue(self.overtaken)
        self.overtaken = b""


class Switch:
    """Runs in a thread. Give any number of guests its netdev."""

    def __init__(self, path: Path) -> None:
        self.netdev = netdev_for(path)
        self.taps: list[Callable[[bytes], None]] = []
        self.delayed: deque[tuple[float, bytes, Port]] = deque()
        self.weather = Weather()
        self.mistreated: Counter[str] = Counter()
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

    def befalls(self, fate: str) -> bool:
        chance = getattr(self.weather, fate)
        if chance and self.random.random() < chance:
            self.mistreated[fate] += 1
            return True
        return False

    def mistreat(self, frame: bytes, port: Port) -> None:
        if self.befalls("loss"):
            return
        if self.befalls("marking"):
            frame = mark_congestion(frame)
        if self.befalls("duplication"):
            port.enqueue(frame)
        if not port.overtaken and self.befalls("reordering"):
            port.overtaken = frame
        else:
            port.enqueue(frame)
            port.release()

    def take(self, frame: bytes, source: Port, calm: bool) -> None:
        for tap in tuple(self.taps):
            tap(frame)
        self.learnt[frame[6:12]] = source
        if not self.weather.delay:
            self.forward(frame, source, calm)
        elif len(self.delayed) < DELAYED_FRAMES:
            self.delayed.append(
                (time.monotonic() + self.weather.delay, frame, source))

    def forward_due(self) -> float | None:
        """Returns the seconds until there is more to do."""
        while self.delayed and self.delayed[0][0] <= time.monotonic():
            self.forward(*self.delayed.popleft()[1:], calm=False)
        if self.delayed:
            return max(self.delayed[0][0] - time.monotonic(), 0)
        holding = any(port.overtaken for port in self.ports)
        return REORDER_SECONDS if holding else None

    def forward(self, frame: bytes, source: Port, calm: bool) -> None:
        known = self.learnt.get(frame[:6])
        for port in [known] if known else self.ports:
            if port is source:
                continue
            if (calm or not is_roce(frame) or
                    is_own_request_or_its_ack(frame, self.weather.sheltered)):
                port.enqueue(frame)
            else:
                self.mistreat(frame, port)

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
        data, at, calm = port.received + more, 0, self.weather == Weather()
        while at + LENGTH.size <= len(data):
            end = at + LENGTH.size + LENGTH.unpack_from(data, at)[0]
            if end > len(data):
                break
            self.take(data[at + LENGTH.size:end], port, calm)
            at = end
        port.received = data[at:]

    def serve(self) -> None:
        while True:
            seconds = self.forward_due()
            readable, writable, _ = select.select(
                [self.stopped, self.listener, *self.ports],
                [port for port in self.ports if port.queue], [], seconds)
            if self.stopped in readable:
                return
            if self.listener in readable:
                self.ports.append(Port(self.listener.accept()[0]))
            for port in [each for each in self.ports if each in readable]:
                self.receive(port)
            for port in self.ports:
                if not readable and not writable:
                    port.release()
                self.send(port)

    def send(self, port: Port) -> None:
        try:
            if port.queue:
                del port.queue[:port.connection.send(port.queue,
                                                     socket.MSG_DONTWAIT)]
        except (BlockingIOError, ConnectionError):
            pass
