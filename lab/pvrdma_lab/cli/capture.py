# SPDX-License-Identifier: GPL-2.0-or-later
"""The switch's frames as a pcap file."""

import contextlib
import socket
import sys
import threading
from pathlib import Path
from typing import BinaryIO

from ..processes import connect


def capture(folder: Path, file: BinaryIO, seconds: float | None) -> None:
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
