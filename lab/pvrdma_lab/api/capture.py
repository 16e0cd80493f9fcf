# SPDX-License-Identifier: GPL-2.0-or-later
"""The switch's frames as a pcap file."""

import contextlib
import os
import socket
import struct
import threading
from typing import IO

from ..errors import LabError
from ..options import AnyPath, number, path

# Each has the length that is captured as its one number.
FILE_HEADER = struct.Struct("=16sI4s")
RECORD = struct.Struct("=8sI4s")


class Capture:
    """It records from when it is made until stop(), or its context's end."""

    def __init__(self, connection: socket.socket, file: AnyPath | IO[bytes],
                 snaplen: int | None, keep: int | None) -> None:
        self._connection = connection
        self._failure: OSError | None = None
        self._ended = threading.Event()
        with contextlib.ExitStack() as opened:
            opened.enter_context(connection)
            self._frames = opened.enter_context(connection.makefile("rb"))
            header = self._frames.read(FILE_HEADER.size)
            if not header:
                raise LabError("the switch has too many captures: stop one")
            start, longest, end = FILE_HEADER.unpack(header)
            self._snaplen = (longest if snaplen is None
                             else number("snaplen", snaplen))
            self._header = FILE_HEADER.pack(start, self._snaplen, end)
            self._most_bytes = (None if keep is None
                                else number("keep", keep) << 20)
            if isinstance(file, (str, os.PathLike)):
                self._path = os.path.abspath(path(file))
                self._file: IO[bytes] = open(self._path, "wb")
                opened.callback(lambda: self._file.close())
            elif keep:
                raise LabError("--keep needs a file")
            else:
                self._file = file
            self._write(self._header)
            threading.Thread(target=self._record, args=[opened.pop_all()],
                             daemon=True).start()

    def _write(self, data: bytes) -> None:
        if self._most_bytes and (self._file.tell() + len(data)
                                 > self._most_bytes):
            self._file.close()
            os.replace(self._path, f"{self._path}.old")
            self._file = open(self._path, "wb")
            self._file.write(self._header)
        self._file.write(data)
        self._file.flush()

    def _record(self, opened: contextlib.ExitStack) -> None:
        try:
            with opened:
                while len(head := self._frames.read(RECORD.size)
                          ) == RECORD.size:
                    time, length, whole_length = RECORD.unpack(head)
                    frame = self._frames.read(length)[:self._snaplen]
                    self._write(RECORD.pack(time, len(frame), whole_length)
                                + frame)
        except OSError as error:
            self._failure = error
        self._ended.set()

    def wait(self, timeout: float | None = None) -> None:
        """Until the lab ends, or the file takes no more."""
        self._ended.wait(timeout)

    def stop(self) -> None:
        """Returns once the file has every frame so far."""
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)
        self._ended.wait()
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def __enter__(self) -> "Capture":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
