# SPDX-License-Identifier: GPL-2.0-or-later
"""A command in a node that has this program's streams, signals and terminal.
"""

import contextlib
import os
import signal
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from subprocess import DEVNULL, TimeoutExpired
from typing import Any

from .. import LabError, Node, Process
from ..api.process import KILLED, TIMED_OUT
from ..api.script import Command

STDIN = 0
END_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def soon(send: Callable[..., None], *arguments: int) -> None:
    """For a signal's handler, which must not wait for a node that is stuck."""
    threading.Thread(target=send, args=arguments, daemon=True).start()


def pass_signals_on(process: Process) -> None:
    """A second one ends this program, and that kills the command."""
    usual = {each: signal.getsignal(each) for each in END_SIGNALS}

    def pass_on(number: int, _: object) -> None:
        for each, handler in usual.items():
            signal.signal(each, handler)
        soon(process.send_signal, number)

    for each, handler in usual.items():
        if handler != signal.SIG_IGN:
            signal.signal(each, pass_on)


@contextlib.contextmanager
def raw_terminal() -> Iterator[None]:
    settings = termios.tcgetattr(STDIN)
    tty.setraw(STDIN, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(STDIN, termios.TCSADRAIN, settings)


def pass_size_on(process: Process) -> None:
    process.resize(*termios.tcgetwinsize(STDIN))
    signal.signal(signal.SIGWINCH, lambda *_: soon(
        process.resize, *termios.tcgetwinsize(STDIN)))


def run(node: Node, command: Command, on_terminal: bool, seconds: float | None,
        options: dict[str, Any]) -> int:
    is_terminal = os.isatty(STDIN)
    # Reading a terminal would stop a job that is in the background.
    stdin = DEVNULL if is_terminal and not on_terminal else STDIN
    with (raw_terminal() if is_terminal and on_terminal
          else contextlib.nullcontext()):
        process = node.start(command, stdin=stdin, tty=on_terminal, **options)
        pass_signals_on(process)
        if is_terminal and on_terminal:
            pass_size_on(process)
        try:
            status = process.wait(seconds)
        except TimeoutExpired:
            process.stop()
            print(f"pvrdma-lab: timed out after {seconds:g} s",
                  file=sys.stderr)
            return TIMED_OUT
    if process.is_lost:
        raise LabError("the node stopped during the command")
    for kill in node.oom_kills(process.started_at) if status == KILLED else ():
        print(f"pvrdma-lab: {node}: {kill}", file=sys.stderr)
    return status
