# SPDX-License-Identifier: GPL-2.0-or-later
"""QEMU's monitor."""

import json
import select
import socket
import threading
import time
from collections.abc import Callable
from typing import Any

from .errors import LabError, NoAnswer

ANSWERS = ("return", "error")
# A QMP command and its arguments, for one QEMU.
Execute = Callable[..., Any]


def encode(command: str, arguments: dict[str, Any]) -> bytes:
    """Only valid JSON, as QEMU answers anything else with several errors."""
    try:
        return json.dumps({"execute": command, "arguments": arguments},
                          allow_nan=False, ensure_ascii=False).encode() + b"\n"
    except ValueError:
        raise LabError(f"{command!a}: QMP takes only finite numbers, and "
                       "text in UTF-8") from None


class Monitor:
    """A QMP connection, for any thread. It outlasts a QEMU's silence."""

    def __init__(self, connection: socket.socket, seconds: int = 60) -> None:
        self.connection = connection
        self.seconds = seconds
        self.lock = threading.RLock()
        self.unread = b""
        # Answers that nobody waits for any more.
        self.late = 0
        self.events: list[Any] = []
        self.wait_for("QMP")
        self.execute("qmp_capabilities")

    def read_line(self, deadline: float) -> bytes:
        while b"\n" not in self.unread:
            waiter = select.poll()
            waiter.register(self.connection, select.POLLIN)
            if not waiter.poll(max(deadline - time.monotonic(), 0) * 1000):
                raise NoAnswer("its monitor does not answer")
            try:
                more = self.connection.recv(1 << 20)
            except ConnectionError:
                more = b""
            if not more:
                raise LabError("QEMU closed its monitor")
            self.unread += more
        line, _, self.unread = self.unread.partition(b"\n")
        return line

    def wait_for(self, *keys: str, seconds: float | None = None) -> Any:
        deadline = time.monotonic() + (self.seconds if seconds is None
                                       else seconds)
        with self.lock:
            while True:
                message = json.loads(self.read_line(deadline))
                if "event" in message:
                    self.events.append(message)
                if any(key in message or message.get("event") == key
                       for key in keys):
                    return message

    def read_events(self) -> list[Any]:
        """All so far, without waiting for QEMU or for another thread."""
        if self.lock.acquire(blocking=False):
            try:
                while self.wait_for(*ANSWERS, seconds=0):
                    self.late -= 1
            except LabError:
                pass
            finally:
                self.lock.release()
        return self.events

    def ask(self, command: str, arguments: dict[str, Any],
            seconds: float) -> Any:
        request = encode(command, arguments)
        if not self.lock.acquire(timeout=seconds):
            raise NoAnswer("its monitor does not answer")
        try:
            # While it is still silent, say so quickly.
            while self.late:
                self.wait_for(*ANSWERS, seconds=min(seconds, 0.5))
                self.late -= 1
            self.connection.sendall(request)
            self.late += 1
            answer = self.wait_for(*ANSWERS, seconds=seconds)
            self.late -= 1
        finally:
            self.lock.release()
        if "error" in answer:
            raise LabError(f"{command}: {answer['error']['desc']}")
        return answer["return"]

    def execute(self, command: str, /, **arguments: Any) -> Any:
        return self.ask(command, arguments, self.seconds)
