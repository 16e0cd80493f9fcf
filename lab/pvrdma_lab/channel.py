# SPDX-License-Identifier: GPL-2.0-or-later
"""The two ways to talk to a VM: a shell in the guest, and QEMU's monitor."""

import contextlib
import json
import re
import socket
import time
from dataclasses import dataclass
from typing import Any


class LabError(Exception):
    """A failure whose message is all that the user needs."""


@dataclass
class Result:
    command: str
    status: int
    output: str

    def check(self) -> str:
        if self.status:
            raise LabError(f"'{self.command}' exited with {self.status}:\n"
                           f"{self.output}")
        return self.output


class Shell:
    """Runs one command at a time, through the loop in the guest's init."""

    END = re.compile(rb"\x1e(\d+)\n$")

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.command: str | None = None
        self.unread = b""

    def reconnect(self, connection: socket.socket) -> None:
        """Keeps what came through the old connection, which is closing."""
        self.connection.settimeout(60)
        with contextlib.suppress(ConnectionError):
            while more := self.connection.recv(65536):
                self.unread += more
        self.connection = connection

    def start(self, command: str) -> None:
        if "\n" in command:
            raise ValueError("a guest command is one line")
        self.command = command
        self.connection.sendall(command.encode() + b"\n")

    def wait(self, seconds: float) -> Result:
        assert self.command is not None
        deadline = time.monotonic() + seconds
        received, self.unread = self.unread, b""
        while not (end := self.END.search(received)):
            self.connection.settimeout(max(deadline - time.monotonic(), 0.01))
            try:
                more = self.connection.recv(65536)
            except (TimeoutError, ConnectionError):
                more = b""
            if not more:
                raise LabError(f"no answer to '{self.command}':\n"
                               + received.decode(errors="replace"))
            received += more
        result = Result(self.command, int(end[1]),
                        received[:end.start()].decode(errors="replace"))
        self.command = None
        return result


class Monitor:
    """A QMP connection."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(60)
        self.stream = connection.makefile("rw")
        self.events: list[Any] = []
        self.wait_for("QMP")
        self.execute("qmp_capabilities")

    def wait_for(self, *keys: str) -> Any:
        while line := self.stream.readline():
            message = json.loads(line)
            if "event" in message:
                self.events.append(message)
            if any(key in message or message.get("event") == key
                   for key in keys):
                return message
        raise LabError("QEMU closed its monitor")

    def execute(self, command: str, **arguments: Any) -> Any:
        print(json.dumps({"execute": command, "arguments": arguments}),
              file=self.stream, flush=True)
        answer = self.wait_for("return", "error")
        if "error" in answer:
            raise LabError(f"{command}: {answer['error']['desc']}")
        return answer["return"]
