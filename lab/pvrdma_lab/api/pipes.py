# SPDX-License-Identifier: GPL-2.0-or-later
"""The standard streams of a command in a node, at the host's end."""

import contextlib
import io
import os
import queue
import select
import threading
from typing import IO, Any

from ..shell import INPUT, Messages

# As subprocess takes them: PIPE, DEVNULL, STDOUT, a file, or None for ours.
Redirection = int | IO[Any] | None
INPUT_BYTES = 32768


def descriptor(target: Redirection, ours: int) -> int:
    """Negative for subprocess's constants."""
    if target is None:
        return ours
    return target if isinstance(target, int) else target.fileno()


class Input(io.RawIOBase):
    """A write returns once the command's pipe has taken it."""

    def __init__(self, agent: Messages) -> None:
        self.agent = agent
        # True for each message that was taken; False when the command ends.
        self.answers: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        piece = bytes(data[:INPUT_BYTES])
        if piece:
            self.agent.send(INPUT, piece)
            if not self.answers.get():
                raise BrokenPipeError("the command has ended")
        return len(piece)

    def close(self) -> None:
        if not self.closed:
            with contextlib.suppress(OSError):
                self.agent.send(INPUT)
        super().close()

    def feed_from(self, source: int) -> None:
        """Until the command ends, and no longer: others may read it then."""
        def copy(source: int, connection: int) -> None:
            waiter = select.poll()
            waiter.register(source, select.POLLIN)
            waiter.register(connection, select.POLLHUP)
            with self, contextlib.suppress(OSError):
                while connection not in dict(waiter.poll()) and self.write(
                        os.read(source, INPUT_BYTES)):
                    pass
            os.close(source)
            os.close(connection)

        threading.Thread(target=copy, daemon=True, args=[
            os.dup(source), os.dup(self.agent.connections[0].fileno())]
            ).start()


class Output(io.RawIOBase):
    """It keeps all that is not read, so that a server never waits for us."""

    def __init__(self) -> None:
        # An empty one is the end.
        self.pieces: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.unread = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.unread = self.unread or self.pieces.get()
        if not self.unread:
            self.pieces.put(b"")
        length = min(len(buffer), len(self.unread))
        buffer[:length], self.unread = (self.unread[:length],
                                        self.unread[length:])
        return length

    def put(self, data: bytes) -> None:
        self.pieces.put(data)


class FileOutput:
    """As with a child process, the caller may close its own descriptor."""

    def __init__(self, target: int) -> None:
        self.target = os.dup(target)

    def put(self, data: bytes) -> None:
        """An empty one is the end."""
        if not data:
            os.close(self.target)
        while data:
            data = data[os.write(self.target, data):]
