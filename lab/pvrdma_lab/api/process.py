# SPDX-License-Identifier: GPL-2.0-or-later
"""A command that runs in a node."""

import contextlib
import io
import signal
import socket
import struct
import threading
import time
from subprocess import (DEVNULL, PIPE, STDOUT, CompletedProcess,
                        TimeoutExpired)
from typing import IO, Any

from .pipes import FileOutput, Input, Output, Redirection, descriptor
from .script import Command
from ..shell import (ERRORS, EXITED, OUTPUT, SIGNAL, TOOK_INPUT, WINDOW,
                     Messages)

# As with env and docker, so that a script can tell it from a command's own.
OWN_FAILURE = 125
KILLED = 128 + signal.SIGKILL
# As with timeout(1).
TIMED_OUT = 124
GRACE_SECONDS = 5
TAIL_BYTES = 4096


class Process:
    """Like subprocess.Popen. Node.start() makes one."""

    def __init__(self, agent: Messages, args: Command, node: str,
                 stdin: Redirection, stdout: Redirection, stderr: Redirection,
                 text: bool) -> None:
        self.args, self.node_name = args, node
        self.started_at = time.time()
        self.returncode: int | None = None
        # Whether its node, or the lab, stopped under it.
        self.is_lost = False
        self._agent, self._text = agent, text
        self._tail = b""
        self._ended = threading.Event()
        self._is_abandoned = self._is_fed = False
        self._failure: OSError | None = None
        self._sinks: dict[int, Output | FileOutput] = {}
        self._merges = descriptor(stderr, 2) == STDOUT
        self.stdout = self._open_output(OUTPUT, descriptor(stdout, 1))
        self.stderr = self._open_output(ERRORS, descriptor(stderr, 2))
        self._input = Input(agent)
        self.stdin = self._open_input(descriptor(stdin, 0))
        threading.Thread(target=self._follow, daemon=True).start()

    def _decoded(self, stream: IO[bytes]) -> IO[Any]:
        if not self._text:
            return stream
        return io.TextIOWrapper(stream, "utf-8", "replace",
                                line_buffering=True)

    def _open_output(self, kind: int, target: int) -> IO[Any] | None:
        if target == PIPE:
            self._sinks[kind] = pipe = Output()
            return self._decoded(io.BufferedReader(pipe))
        if target >= 0:
            self._sinks[kind] = FileOutput(target)
        return None

    def _open_input(self, source: int) -> IO[Any] | None:
        if source == PIPE:
            return self._decoded(io.BufferedWriter(self._input))
        if source == DEVNULL:
            self._input.close()
        else:
            self._input.feed_from(source)
        return None

    def _relay(self) -> int | None:
        """Returns the exit status, or None if the connection ends first."""
        while True:
            try:
                kind, data = self._agent.receive()
            except ConnectionError:
                return None
            if kind == TOOK_INPUT:
                self._input.answers.put(True)
            elif kind == EXITED and data:
                return data[0]
            elif kind in (OUTPUT, ERRORS) and data:
                self._tail = (self._tail + data)[-TAIL_BYTES:]
                if sink := self._sinks.get(OUTPUT if self._merges else kind):
                    sink.put(data)

    def _follow(self) -> None:
        try:
            status = self._relay()
        except OSError as error:
            status, self._failure = KILLED, error
        if status is None:
            self.is_lost = not self._is_abandoned
            status = OWN_FAILURE if self.is_lost else KILLED
        self._disconnect()
        with self._agent.lock:
            self._agent.close()
        self.returncode = status
        self._input.answers.put(False)
        for sink in self._sinks.values():
            sink.put(b"")
        self._ended.set()

    def _disconnect(self) -> None:
        """The agent kills a command whose connection has ended."""
        self._is_abandoned = True
        with contextlib.suppress(OSError):
            self._agent.connections[0].shutdown(socket.SHUT_RDWR)

    def _send(self, kind: int, data: bytes) -> None:
        with contextlib.suppress(OSError):
            self._agent.send(kind, data)

    @property
    def tail(self) -> str:
        """The end of both outputs, wherever they went."""
        return self._tail.decode(errors="replace")

    def poll(self) -> int | None:
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        if not self._ended.wait(timeout):
            raise TimeoutExpired(str(self.args), timeout or 0, self.tail)
        if self._failure:
            raise self._failure
        assert self.returncode is not None
        return self.returncode

    def communicate(self, input: str | bytes | None = None,
                    timeout: float | None = None) -> tuple[Any, Any]:
        def feed(stdin: IO[Any]) -> None:
            with contextlib.suppress(OSError), stdin:
                stdin.flush()
                data = input.encode() if isinstance(input, str) else input
                getattr(stdin, "buffer", stdin).write(data or b"")

        if self.stdin and not self._is_fed:
            self._is_fed = True
            if not self.stdin.closed:
                threading.Thread(target=feed, args=[self.stdin],
                                 daemon=True).start()
        elif input:
            raise ValueError("input needs stdin=PIPE, and can be given once")
        self.wait(timeout)
        return (self.stdout and self.stdout.read(),
                self.stderr and self.stderr.read())

    def result(self, input: str | bytes | None = None,
               timeout: float | None = None) -> CompletedProcess[Any]:
        """As communicate(), with the exit status."""
        output, errors = self.communicate(input, timeout)
        args: Any = self.args
        return CompletedProcess(args, self.wait(), output, errors)

    def send_signal(self, number: int) -> None:
        """To the command and the processes that it has started."""
        self._send(SIGNAL, bytes([number]))

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def resize(self, rows: int, columns: int) -> None:
        """Its terminal."""
        self._send(WINDOW, struct.pack("<HH4x", rows, columns))

    def stop(self) -> None:
        """Ends it with SIGTERM, or else with SIGKILL. It never hangs."""
        if self._ended.is_set():
            return
        threading.Thread(target=self.terminate, daemon=True).start()
        if not self._ended.wait(GRACE_SECONDS):
            self._disconnect()
            # Only a file that takes no more output can hold the end back.
            self._ended.wait(GRACE_SECONDS)

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
