# SPDX-License-Identifier: GPL-2.0-or-later
"""QEMU's monitor."""

import json
import socket
from typing import Any

from .errors import LabError


class Monitor:
    """A QMP connection."""

    def __init__(self, connection: socket.socket, seconds: int = 60) -> None:
        connection.settimeout(seconds)
        self.connection = connection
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
