# SPDX-License-Identifier: GPL-2.0-or-later
"""A switch that can lose, repeat, reorder and mark frames."""

import time
from collections import Counter
from dataclasses import dataclass

from frame_switch import IP, IPV4, Switch, is_roce

REORDER_SECONDS = 0.002
UDP_BYTES = 8
RESPONSES = range(0x0d, 0x13)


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
class Impairments:
    """The chance of each, for a RoCE frame."""
    loss: float = 0
    duplication: float = 0
    reordering: float = 0
    marking: float = 0
    # The MAC of a guest that must never have to send a request again.
    spared: bytes = b""


class ImpairedSwitch(Switch):
    def __init__(self, path):
        self.impairments = None
        self.applied = Counter()
        # By port: a frame that waits to be overtaken, and until when.
        self.held = {}
        super().__init__(path)

    def draw(self, impairments, name):
        chosen = self.random.random() < getattr(impairments, name)
        if chosen:
            self.applied[name] += 1
        return chosen

    def release(self, port):
        if port in self.held:
            port.enqueue(self.held.pop(port)[0])

    def deliver(self, frame, port):
        chances = self.impairments
        if (not chances or not is_roce(frame)
                or is_own_request_or_its_ack(frame, chances.spared)):
            port.enqueue(frame)
            return
        if self.draw(chances, "loss"):
            return
        if self.draw(chances, "marking"):
            frame = mark_congestion(frame)
        if self.draw(chances, "duplication"):
            port.enqueue(frame)
        if port not in self.held and self.draw(chances, "reordering"):
            self.held[port] = frame, time.monotonic() + REORDER_SECONDS
        else:
            port.enqueue(frame)
            self.release(port)

    def forward_due(self):
        for port, (_, until) in list(self.held.items()):
            if until <= time.monotonic():
                self.release(port)
        return REORDER_SECONDS if self.held else None
