# SPDX-License-Identifier: GPL-2.0-or-later
"""Ethernet frames, and reading them from a capture."""

import contextlib
import socket
import struct

from pvrdma_lab.processes import connect

LENGTH = struct.Struct(">I")  # before each frame on a stream
ROCE_PORT = (4791).to_bytes(2, "big")
IPV4, IPV6, UDP = b"\x08\x00", b"\x86\xdd", 17
IP = 14  # the header's place in a frame
PCAP_HEADER_BYTES = 24
PCAP_RECORD = struct.Struct("=4I")


def is_roce(frame):
    if frame[12:IP] == IPV4:
        return frame[IP + 22:IP + 24] == ROCE_PORT and frame[IP + 9] == UDP
    return (frame[12:IP] == IPV6 and frame[IP + 42:IP + 44] == ROCE_PORT
            and frame[IP + 6] == UDP)


def pcap_records(stream):
    """Each frame's time in seconds, and its bytes, from after the header."""
    while record := stream.read(PCAP_RECORD.size):
        seconds, microseconds, length, _ = PCAP_RECORD.unpack(record)
        yield seconds + microseconds / 1e6, stream.read(length)


def frames_in(path):
    with path.open("rb") as file:
        file.seek(PCAP_HEADER_BYTES)
        return [frame for _, frame in pcap_records(file)]


class Capture:
    """The frames that enter the switch from now on."""

    def __init__(self, server):
        self.connection = connect(server.folder / "capture")
        self.connection.settimeout(60)
        self.stream = self.connection.makefile("rb")
        # The server writes this once the capture has begun.
        self.stream.read(PCAP_HEADER_BYTES)

    def __iter__(self):
        return pcap_records(self.stream)

    def close(self):
        self.stream.close()
        self.connection.close()


@contextlib.contextmanager
def captured(server):
    """A list, which holds the frames once the block has ended."""
    frames = []
    with contextlib.closing(Capture(server)) as capture:
        yield frames
        capture.connection.shutdown(socket.SHUT_WR)
        frames += (frame for _, frame in capture)
