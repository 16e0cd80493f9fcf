# SPDX-License-Identifier: GPL-2.0-or-later
"""One node of a running lab."""

import contextlib
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from subprocess import DEVNULL, PIPE, CompletedProcess
from typing import Any

from . import rules
from .pipes import Redirection
from .process import Process
from .rules import Rules
from .script import COMMANDS, Command, as_line, script_for
from .. import faults
from ..control import Control
from ..errors import LabError
from ..options import AnyPath, number
from ..shell import RUN, RUN_ON_TERMINAL, Messages

LISTEN_SECONDS = 120
POLL_SECONDS = 0.02


class Node:
    def __init__(self, number: int, control: Control, lab: Any,
                 on_start: Callable[[Process], None]) -> None:
        """`lab` is the supervisor's description of it."""
        self.number, self.name = number, f"node{number}"
        self.address = f"{faults.NETWORKS[0]}.{number}"
        # Its pvrdma devices, as its monitor names them.
        self.devices: list[str] = lab["devices"][number - 1]
        self._control, self._lab, self._on_start = control, lab, on_start

    def __repr__(self) -> str:
        return self.name

    def _ask(self, request: str, **arguments: Any) -> Any:
        return self._control.ask(request, node=self.number, **arguments)

    def path(self, on_host: AnyPath) -> str:
        """Where this node sees a file or folder of the host."""
        path, share = Path(on_host).resolve(), self._lab["share"]
        if share and path.is_relative_to(share):
            return str(self._lab["folder"] / path.relative_to(share))
        if self._lab["root"] == "/":
            return str(path)
        raise LabError(f"the nodes do not have {path}: start the lab there, "
                       "or with --host-root")

    def _start(self, command: Command, stdin: Redirection = DEVNULL,
               stdout: Redirection = PIPE, stderr: Redirection = PIPE,
               text: bool = True, cwd: AnyPath = "",
               env: Mapping[str, object] | None = None, user: bool = False,
               tty: bool = False) -> Process:
        script = script_for(command, os.path.join(self._lab["folder"], cwd),
                            env or {}, user, bool(self._lab["root"]))
        agent = Messages(self._control.open_stream(self.number))
        with contextlib.ExitStack() as failing:
            failing.callback(agent.close)
            agent.send(RUN_ON_TERMINAL if tty else RUN, script)
            process = Process(agent, command, self.name, stdin, stdout, stderr,
                              text)
            failing.pop_all()
        return process

    def start(self, command: Command, *, stdin: Redirection = PIPE,
              stdout: Redirection = PIPE, stderr: Redirection = PIPE,
              text: bool = True, cwd: AnyPath | None = None,
              env: Mapping[str, object] | None = None, user: bool = False,
              tty: bool = False) -> Process:
        """Starts a line of shell, or a list of a program and its arguments.

        It runs in the working folder, and as root unless `user` is true.
        `env` adds to the node's variables.
        """
        process = self._start(command, stdin, stdout, stderr, text, cwd or "",
                              env, user, tty)
        self._on_start(process)
        return process

    def run(self, command: Command, *, input: str | bytes | None = None,
            timeout: float | None = None, check: bool = False,
            capture_output: bool = True,
            **options: Any) -> CompletedProcess[Any]:
        """Like subprocess.run(), with the options of start()."""
        if not capture_output:
            options = {"stdout": None, "stderr": None} | options
        with self.start(command, **options) as process:
            done = process.result(input, timeout)
        if process.is_lost:
            raise LabError("the node stopped during the command")
        if check:
            done.check_returncode()
        return done

    def serve(self, command: Command, port: int | None = None, *,
              timeout: float = LISTEN_SECONDS, **options: Any) -> Process:
        """As start(), but returns once something listens, on TCP or the CM.

        It fails as soon as the server has ended with nothing listening.
        """
        ports = [] if port is None else [number("port", port)]

        def await_listener(seconds: float) -> Process:
            return self._start([f"{COMMANDS}/lab-await-listener", "--timeout",
                                round(seconds), *ports])

        with contextlib.ExitStack() as failing:
            server = failing.enter_context(self.start(command, **options))
            with await_listener(timeout) as waiter:
                while waiter.poll() is None and server.poll() is None:
                    time.sleep(POLL_SECONDS)
                waited, status = waiter.poll(), server.poll()
            if waited is None and status == 0:
                # It may have left a daemon.
                waited = await_listener(1).wait()
            if status or waited:
                outcome = (f"has not listened in {timeout:g} s"
                           if status is None else
                           f"exited with {status} before it listened")
                raise LabError(f"{self.name}: '{as_line(command)}' {outcome}\n"
                               f"{server.tail}".rstrip())
            failing.pop_all()
        return server

    def qmp(self, command: str, /, **arguments: Any) -> Any:
        """Any command of its QEMU's monitor."""
        return self._ask("qmp", command=command, arguments=arguments)

    def _chosen(self, device: int | None) -> dict[str, int]:
        chosen = {name: index for index, name in enumerate(self.devices)
                  if device in (None, index)}
        if not chosen:
            raise LabError(f"node {self.number} has no such pvrdma device")
        return chosen

    def fault(self, rule: str, /, *, device: int | None = None,
              **arguments: object) -> Rules:
        """Adds a rule, such as "drop count=1", or "drop" with count=1."""
        return rules.add(self.qmp, {
            name: faults.parse(rule, arguments, len(self._lab["devices"]),
                               index)
            for name, index in self._chosen(device).items()})

    def faults(self, *numbers: int, device: int | None = None) -> Rules:
        """The rules that it has now, or those with these numbers."""
        chosen = self._chosen(device)
        found = [rule for rule in self.qmp("query-rdma-faults")
                 if rule["id"] in chosen
                 and (not numbers or rule["rule"] in numbers)]
        if absent := set(numbers) - {rule["rule"] for rule in found}:
            raise LabError(f"there is no rule {min(absent)}: list the rules "
                           "to see their numbers")
        return Rules(self.qmp, found)

    def status(self) -> Any:
        """Its devices, with their ports, GIDs and QPs, from query-rdma."""
        return self.qmp("query-rdma")

    def counters(self, reset: bool = False) -> dict[str, dict[str, int]]:
        """For each device. With `reset`, they count from zero again."""
        return dict(self._ask("counters", reset=reset))

    def kernel_log(self, since: float = 0) -> str:
        """Its console, through crashes and reboots."""
        return str(self._ask("console", since=since))

    def oom_kills(self, since: float = 0) -> list[str]:
        """What its kernel said of each process that it killed for memory."""
        return [each["cause"] for each in self._control.ask(
            "kernel_failures", kind="oom", since=since)
            if each["node"] == self.number]

    def crash(self) -> None:
        self._ask("crash")

    def reboot(self) -> None:
        self._ask("reboot")

    def pause(self) -> None:
        self._ask("pause", is_paused=True)

    def resume(self) -> None:
        self._ask("pause", is_paused=False)

    def migrate(self) -> int:
        """To a new QEMU. Returns the milliseconds for which it stood still."""
        return int(self._ask("migrate"))
