# SPDX-License-Identifier: GPL-2.0-or-later
"""The switch's frames as a pcap file."""

import contextlib
import socket
import struct
import sys
import threading
from pathlib import Path
from typing import BinaryIO

from ..processes import connect

FILE_HEADER_BYTES = 24
RECORD = struct.Struct("<8xI4x")


class Latest:
    """A capture that moves to FILE.old, and starts again, when it is full."""

    def __init__(self, path: Path, most_bytes: int) -> None:
        self.path, self.most_bytes = path, most_bytes
        self.file = path.open("wb")
        self.header = self.unwritten = b""

    def write(self, data: bytes) -> None:
        data = self.unwritten + data
        if not self.header:
            self.header = data[:FILE_HEADER_BYTES]
            data = data[self.file.write(self.header):]
        whole = 0
        while len(data) >= whole + RECORD.size:
            end = whole + RECORD.size + RECORD.unpack_from(data, whole)[0]
            if end > len(data):
                break
            whole = end
        if self.file.tell() + whole > self.most_bytes:
            self.file.close()
            self.path.replace(f"{self.path}.old")
            self.file = self.path.open("wb")
            self.file.write(self.header)
        self.file.write(data[:whole])
        self.unwritten = data[whole:]

    def flush(self) -> None:
        self.file.flush()


def capture(folder: Path, file: BinaryIO | Latest,
            seconds: float | None) -> None:
    """An interruption ends it too, with a whole file."""
    connection = connect(folder / "capture")
    header = connection.recv(1 << 18)
    ended = threading.Event()
    failures: list[OSError] = []

    def copy() -> None:
        try:
            data = header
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
