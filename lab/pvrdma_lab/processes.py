# SPDX-License-Identifier: GPL-2.0-or-later
"""Child processes that end with their starter, and sockets in any folder."""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .errors import LabError

Process = subprocess.Popen[bytes]
# A child is killed when the thread that started it ends, so this one stays.
STARTER = ThreadPoolExecutor(1)
LIBC = ctypes.CDLL(None, use_errno=True)
# Looked up now: another thread may hold the loader's lock at a fork.
PRCTL, SYSCALL = LIBC.prctl, LIBC.syscall
PR_SET_PDEATHSIG = 1


def checked(result: int) -> int:
    """Of a call to the C library."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def spawn(command: Sequence[str | Path], log: Path,
          pass_fds: Sequence[int] = (),
          confine: Callable[[], None] | None = None) -> Process:
    """It runs in the log's folder, so its options need no path to that."""
    if not Path(command[0]).exists():
        raise LabError(f"{command[0]} is missing: run make")

    def prepare() -> None:
        checked(PRCTL(PR_SET_PDEATHSIG, ctypes.c_long(signal.SIGKILL)))
        if confine:
            confine()

    def start() -> Process:
        with log.open("a") as output:
            return subprocess.Popen(
                command, cwd=log.parent, stdin=subprocess.DEVNULL,
                stdout=output, stderr=output, pass_fds=pass_fds,
                preexec_fn=prepare)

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
