# SPDX-License-Identifier: GPL-2.0-or-later
"""Finding a running lab, and asking things of its supervisor.

A request and its answer are each one line of JSON. After the answer to "run",
the connection carries the agent's messages.
"""

import fcntl
import json
import os
import re
import socket
import stat
import tempfile
from pathlib import Path
from typing import Any

from .errors import LabError
from .processes import connect

# Users install this package apart from the programs. Raise the number with
# each change that would make one misunderstand the other.
PROTOCOL = 1


def check_protocol(theirs: object) -> None:
    if theirs != PROTOCOL:
        raise LabError("the Python package and pvrdma-lab are of different "
                       "releases: install both from the same one")


def lab_name(name: str | None) -> str:
    if name is None:
        name = os.environ.get("PVRDMA_LAB") or "default"
    if not re.fullmatch(r"[\w-]{1,24}", name):
        raise LabError(f"'{name}' is no lab's name: use 1-24 letters or "
                       "digits")
    return name


def send_line(connection: socket.socket, **fields: Any) -> None:
    connection.sendall(json.dumps(fields).encode() + b"\n")


def read_line(connection: socket.socket, is_last: bool = False) -> Any:
    """Byte by byte if a stream may follow."""
    try:
        with connection.makefile("rb", -1 if is_last else 0) as stream:
            line = stream.readline()
    except ConnectionError:
        line = b""
    if not line.endswith(b"\n"):
        raise LabError("the lab has gone down")
    return json.loads(line)


def result_of(answer: Any) -> Any:
    if "error" in answer:
        raise LabError(answer["error"])
    return answer["result"]


class Control:
    def __init__(self, name: str | None) -> None:
        self.name = lab_name(name)
        runtime = os.environ.get("XDG_RUNTIME_DIR") or tempfile.gettempdir()
        # Its sockets and logs. It exists only while the lab is up.
        self.folder = Path(runtime,
                           f"pvrdma-lab-{os.getuid()}-{self.name}").absolute()

    def check_owner(self) -> None:
        found = self.folder.lstat()
        if (found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode)
                or found.st_mode & 0o077):
            raise LabError(f"{self.folder} is not yours alone: remove it, or "
                           "choose another --name")

    def lock(self, wait: bool) -> int:
        """The supervisor holds the lock for as long as it lives."""
        self.check_owner()
        held = os.open(self.folder / "lock", os.O_RDONLY | os.O_CREAT)
        fcntl.flock(held, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        return held

    def connect(self, socket_name: str = "control") -> socket.socket:
        try:
            self.check_owner()
            return connect(self.folder / socket_name)
        except (FileNotFoundError, ConnectionRefusedError):
            raise LabError(f"the lab '{self.name}' is not up: start it with "
                           "'pvrdma-lab up'") from None

    def ask(self, request: str, **arguments: Any) -> Any:
        with self.connect() as connection:
            send_line(connection, request=request, **arguments)
            return result_of(read_line(connection, is_last=True))

    def open_stream(self, node: int) -> socket.socket:
        """To an agent in that node."""
        with self.connect() as connection:
            send_line(connection, request="run", node=node)
            result_of(read_line(connection))
            return connection.dup()
