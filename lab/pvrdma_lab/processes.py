# SPDX-License-Identifier: GPL-2.0-or-later
"""Child processes that end with their starter, and sockets in any folder."""

import contextlib
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .errors import LabError
from .files import tool

Process = subprocess.Popen[bytes]
# A child is killed when the thread that started it ends, so this one stays.
STARTER = ThreadPoolExecutor(1)


def spawn(command: Sequence[str | Path], log: Path,
          pass_fds: Sequence[int] = ()) -> Process:
    """It runs in the log's folder, so its options need no path to that."""
    if not Path(command[0]).exists():
        raise LabError(f"{command[0]} is missing: run make")

    def start() -> Process:
        with log.open("a") as output:
            return subprocess.Popen(
                [tool("setpriv"), "--pdeathsig", "KILL", *command],
                cwd=log.parent, stdin=subprocess.DEVNULL, stdout=output,
                stderr=output, pass_fds=pass_fds)

    if threading.current_thread() is threading.main_thread():
        return start()
    return STARTER.submit(start).result()


def end(process: Process) -> None:
    process.terminate()
    process.send_signal(signal.SIGCONT)
    try:
        process.wait(30)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@contextlib.contextmanager
def short(path: Path) -> Iterator[str]:
    """Another name for it, which fits in a socket's address."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def connect(path: Path) -> socket.socket:
    with short(path) as address, contextlib.ExitStack() as failing:
        connection = failing.enter_context(socket.socket(socket.AF_UNIX))
        connection.connect(address)
        failing.pop_all()
    return connection


def listen(path: Path) -> socket.socket:
    with short(path) as address:
        return socket.create_server(address, family=socket.AF_UNIX)
