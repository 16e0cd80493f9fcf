# SPDX-License-Identifier: GPL-2.0-or-later
"""A user's command in a node: the client's end, and the supervisor's relay."""

import contextlib
import os
import shlex
import signal
import socket
import struct
import termios
import threading
import tty
from collections.abc import Iterator

from .control import open_stream
from ..errors import LabError
from ..shell import (ERRORS, EXITED, INPUT, KILL, OUTPUT, RUN, RUN_ON_TERMINAL,
                     TOOK_INPUT, WINDOW, Messages, Shell)

STDIN, STDOUT, STDERR = range(3)
INPUT_BYTES = 32768


def relay_to_guest(client: Messages, shell: Shell) -> None:
    with contextlib.suppress(OSError):
        with contextlib.suppress(ConnectionError):
            while True:
                shell.send(*client.receive())
        shell.send(KILL)


def relay(connection: socket.socket, shell: Shell) -> None:
    """Until the command ends, which it does if its client goes away."""
    client = Messages(connection)
    sender = threading.Thread(target=relay_to_guest, args=[client, shell],
                              daemon=True)
    sender.start()
    last = None
    with contextlib.suppress(OSError):
        while (message := shell.receive())[0] != EXITED:
            with contextlib.suppress(OSError):
                client.send(*message)
        last = message
    with connection, contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RD)
        sender.join()
        # First, so that the client's next command finds it free.
        shell.command = None
        if last:
            client.send(*last)


def send_input(node: Messages, taken: threading.Semaphore) -> None:
    with contextlib.suppress(OSError):
        with contextlib.suppress(OSError):
            while data := os.read(STDIN, INPUT_BYTES):
                node.send(INPUT, data)
                taken.acquire()
        node.send(INPUT)


@contextlib.contextmanager
def lend_terminal(node: Messages) -> Iterator[None]:
    def send_size(*_: object) -> None:
        node.send(WINDOW, struct.pack("<HH4x", *termios.tcgetwinsize(STDIN)))

    settings = termios.tcgetattr(STDIN)
    signal.signal(signal.SIGWINCH, send_size)
    send_size()
    tty.setraw(STDIN, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(STDIN, termios.TCSADRAIN, settings)


def show_output(node: Messages, taken: threading.Semaphore) -> int:
    while True:
        try:
            kind, data = node.receive()
        except ConnectionError:
            raise LabError("the node stopped during the command") from None
        if kind == EXITED:
            return data[0]
        if kind == TOOK_INPUT:
            taken.release()
        while data and kind in (OUTPUT, ERRORS):
            data = data[os.write(STDOUT if kind == OUTPUT else STDERR, data):]


def run(name: str, number: int, words: list[str]) -> int:
    """One word is a line of shell, and none an interactive shell."""
    connection, folder = open_stream(name, "run", node=number)
    node, taken = Messages(connection), threading.Semaphore(0)
    on_terminal = not words and os.isatty(STDIN)
    line = words[0] if len(words) == 1 else shlex.join(words)
    shell = ["/bin/bash", *(["-c", line] if words else [])]
    node.send(RUN_ON_TERMINAL if on_terminal else RUN,
              os.fsencode(f"cd {folder} && export HOME=/tmp TERM=xterm && "
                          f"exec {shlex.join(shell)}"))
    with lend_terminal(node) if on_terminal else contextlib.nullcontext():
        # Reading a terminal would stop a job that is in the background.
        if words and os.isatty(STDIN):
            with contextlib.suppress(ConnectionError):
                node.send(INPUT)
        else:
            threading.Thread(target=send_input, args=[node, taken],
                             daemon=True).start()
        return show_output(node, taken)
