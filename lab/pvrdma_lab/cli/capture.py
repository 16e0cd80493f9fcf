# SPDX-License-Identifier: GPL-2.0-or-later
"""The switch's frames as a pcap file: the supervisor's end and the user's."""

import contextlib
import queue
import socket
import struct
import sys
import threading
import time
from typing import BinaryIO

from .control import open_stream, send_line
from ..switch import Switch

ETHERNET = 1
FILE_HEADER = struct.pack("=IHH8xII", 0xa1b2c3d4, 2, 4, 1 << 18, ETHERNET)
RECORD_HEADER = struct.Struct("=IIII")
# A slow reader loses frames past this many, and does not hold up the switch.
WAITING_FRAMES = 20000


def stream_frames(connection: socket.socket, switch: Switch) -> None:
    """Until the client shuts its side down."""
    records: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def tap(frame: bytes) -> None:
        if records.qsize() < WAITING_FRAMES:
            stamp = divmod(time.time_ns() // 1000, 10**6)
            records.put(
                RECORD_HEADER.pack(*stamp, len(frame), len(frame)) + frame)

    def await_end() -> None:
        with contextlib.suppress(OSError):
            connection.recv(1)
        switch.taps.remove(tap)
        records.put(b"")

    switch.taps.append(tap)
    threading.Thread(target=await_end, daemon=True).start()
    with connection, contextlib.suppress(OSError):
        send_line(connection, result=None)
        while record := records.get():
            connection.sendall(record)


def capture(name: str, file: BinaryIO, seconds: float | None) -> None:
    """An interruption ends it too, with a whole file."""
    connection, _ = open_stream(name, "capture")
    ended = threading.Event()
    failures: list[OSError] = []

    def copy() -> None:
        try:
            data = FILE_HEADER
            while data:
                file.write(data)
                file.flush()
                data = connection.recv(1 << 18)
        except OSError as error:
            failures.append(error)
        ended.set()

    threading.Thread(target=copy, daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        print("Capturing; press Ctrl-C to end", file=sys.stderr, flush=True)
        ended.wait(seconds)
    connection.shutdown(socket.SHUT_WR)
    ended.wait()
    if failures:
        raise failures[0]
