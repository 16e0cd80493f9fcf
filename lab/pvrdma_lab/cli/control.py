# SPDX-License-Identifier: GPL-2.0-or-later
"""Finding a running lab, and asking things of its supervisor.

A request and its answer are each one line of JSON. After the answer to "run",
the connection carries the agent's messages.
"""

import json
import os
import socket
import stat
import tempfile
from pathlib import Path
from typing import Any

from ..errors import LabError
from ..processes import connect


def lab_folder(name: str) -> Path:
    """Its sockets and logs. It exists only while the lab is up."""
    runtime = os.environ.get("XDG_RUNTIME_DIR") or tempfile.gettempdir()
    return Path(runtime, f"pvrdma-lab-{os.getuid()}-{name}").absolute()


def check_owner(folder: Path) -> None:
    found = folder.lstat()
    if (found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode)
            or found.st_mode & 0o077):
        raise LabError(f"{folder} is not yours alone: remove it, or choose "
                       "another --name")


def send_line(connection: socket.socket, **fields: Any) -> None:
    connection.sendall(json.dumps(fields).encode() + b"\n")


def read_line(connection: socket.socket) -> Any:
    """Unbuffered, as a stream may follow."""
    with connection.makefile("rb", buffering=0) as stream:
        line = stream.readline()
    if not line:
        raise LabError("the lab has gone down")
    return json.loads(line)


def open_stream(name: str, request: str,
                **arguments: Any) -> tuple[socket.socket, Any]:
    folder = lab_folder(name)
    try:
        check_owner(folder)
        connection = connect(folder / "control")
    except (FileNotFoundError, ConnectionRefusedError):
        raise LabError(f"the lab '{name}' is not up: start it with "
                       "'pvrdma-lab up'") from None
    send_line(connection, request=request, **arguments)
    answer = read_line(connection)
    if "error" in answer:
        raise LabError(answer["error"])
    return connection, answer["result"]


def ask(name: str, request: str, **arguments: Any) -> Any:
    connection, result = open_stream(name, request, **arguments)
    connection.close()
    return result
