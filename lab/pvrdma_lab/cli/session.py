# SPDX-License-Identifier: GPL-2.0-or-later
"""A user's command in a node, from the client's end."""

import contextlib
import getpass
import os
import shlex
import signal
import struct
import sys
import termios
import threading
import time
import tty
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .control import open_stream
from ..errors import LabError
from .lifetime import END_SIGNALS
from ..shell import (ERRORS, EXITED, INPUT, OUTPUT, RUN, RUN_ON_TERMINAL,
                     SIGNAL, TOOK_INPUT, WINDOW, Messages)

STDIN, STDOUT, STDERR = range(3)
INPUT_BYTES = 32768
# As with timeout(1).
TIMED_OUT = 124
GRACE_SECONDS = 5
COMMANDS = "/.lab/commands"
ROOT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass
class Request:
    # One word is a line of shell, and none an interactive shell.
    words: list[str]
    as_caller: bool = False
    here: bool = False
    environment: dict[str, str] = field(default_factory=dict)
    seconds: float | None = None
    on_terminal: bool = False


def folder_for(request: Request, lab: Any) -> str:
    here = Path.cwd()
    if not request.here:
        return str(lab["folder"])
    if lab["share"] and here.is_relative_to(lab["share"]):
        return str(lab["folder"] / here.relative_to(lab["share"]))
    if lab["root"] == "/":
        return str(here)
    raise LabError(f"the nodes do not have {here}: start the lab there, or "
                   "with --host-root")


def add_caller() -> str:
    """Many programs refuse a user who has no name."""
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        name = "user"
    entry = f"{name}:x:{os.getuid()}:{os.getgid()}::/tmp:/bin/sh"
    return (f"grep -q '^[^:]*:[^:]*:{os.getuid()}:' /etc/passwd || "
            f"echo {shlex.quote(entry)} >>/etc/passwd")


def script_for(request: Request, lab: Any) -> str:
    words, environment = request.words, {"HOME": "/tmp", "TERM": "xterm",
                                         **request.environment}
    if lab["root"] or "PATH" in environment:
        # First, so that mpirun finds the lab's ssh.
        environment["PATH"] = (f"{COMMANDS}:"
                               f"{environment.get('PATH', ROOT_PATH)}:"
                               "/.lab/busybox")
    user = (os.getuid(), os.getgid()) if request.as_caller else (0, 0)
    line = words[0] if len(words) == 1 else shlex.join(words)
    return "\n".join([
        *[add_caller()] * request.as_caller,
        f"cd {shlex.quote(folder_for(request, lab))} || exit 125",
        "shell=/bin/bash; [ -x $shell ] || shell=/bin/sh",
        " ".join(["exec", shlex.join([
            f"{COMMANDS}/lab-agent", "--as", *map(str, user),
            *(f"{name}={value}" for name, value in environment.items()),
            "--"]), "$shell", shlex.join(["-c", line] if words else [])])])


def send_input(node: Messages, taken: threading.Semaphore) -> None:
    with contextlib.suppress(OSError):
        with contextlib.suppress(OSError):
            while data := os.read(STDIN, INPUT_BYTES):
                node.send(INPUT, data)
                taken.acquire()
        node.send(INPUT)


def send_soon(node: Messages, kind: int, data: bytes) -> None:
    """For a signal's handler, which may have interrupted another message."""
    def send() -> None:
        with contextlib.suppress(OSError):
            node.send(kind, data)

    threading.Thread(target=send, daemon=True).start()


def pass_signals_on(node: Messages) -> None:
    """A second one ends this program, and that kills the command."""
    usual = {each: signal.getsignal(each) for each in END_SIGNALS}

    def pass_on(number: int, _: object) -> None:
        for each, handler in usual.items():
            signal.signal(each, handler)
        send_soon(node, SIGNAL, bytes([number]))

    for each, handler in usual.items():
        if handler != signal.SIG_IGN:
            signal.signal(each, pass_on)


@contextlib.contextmanager
def lend_terminal(node: Messages) -> Iterator[None]:
    def size() -> bytes:
        return struct.pack("<HH4x", *termios.tcgetwinsize(STDIN))

    settings = termios.tcgetattr(STDIN)
    node.send(WINDOW, size())
    signal.signal(signal.SIGWINCH, lambda *_: send_soon(node, WINDOW, size()))
    tty.setraw(STDIN, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(STDIN, termios.TCSADRAIN, settings)


def show_output(node: Messages, taken: threading.Semaphore,
                seconds: float | None) -> int:
    deadline = seconds and time.monotonic() + seconds
    while not deadline or time.monotonic() < deadline:
        try:
            kind, data = node.receive(deadline)
        except ConnectionError:
            raise LabError("the node stopped during the command") from None
        if kind == EXITED:
            return data[0]
        if kind == TOOK_INPUT:
            taken.release()
        while data and kind in (OUTPUT, ERRORS):
            data = data[os.write(STDOUT if kind == OUTPUT else STDERR, data):]
    raise TimeoutError


def attend(node: Messages, request: Request) -> int:
    taken = threading.Semaphore(0)
    # Reading a terminal would stop a job that is in the background.
    if os.isatty(STDIN) and not request.on_terminal:
        with contextlib.suppress(ConnectionError):
            node.send(INPUT)
    else:
        threading.Thread(target=send_input, args=[node, taken],
                         daemon=True).start()
    try:
        return show_output(node, taken, request.seconds)
    except TimeoutError:
        send_soon(node, SIGNAL, bytes([signal.SIGTERM]))
        with contextlib.suppress(TimeoutError, LabError):
            show_output(node, taken, GRACE_SECONDS)
        print(f"pvrdma-lab: timed out after {request.seconds:g} s",
              file=sys.stderr)
        return TIMED_OUT


def run(name: str, number: int, request: Request) -> int:
    connection, lab = open_stream(name, "run", node=number)
    node = Messages(connection)
    node.send(RUN_ON_TERMINAL if request.on_terminal else RUN,
              os.fsencode(script_for(request, lab)))
    pass_signals_on(node)
    with (lend_terminal(node) if request.on_terminal and os.isatty(STDIN)
          else contextlib.nullcontext()):
        return attend(node, request)
