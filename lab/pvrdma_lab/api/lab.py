# SPDX-License-Identifier: GPL-2.0-or-later
"""A running lab."""

import contextlib
import secrets
import sys
import threading
from collections.abc import Iterable
from subprocess import DEVNULL
from typing import IO, Any, ClassVar

from . import lifetime, pair, report
from .capture import Capture
from .node import Node
from .pair import Pair
from .process import Process
from .script import Command
from .why import Why
from ..control import Control, check_protocol
from ..errors import LabError
from ..options import AnyPath, Options, listed, node_number, number

# A node, its number from 1, or its name.
Which = Node | int | str


class Lab:
    """Starts VMs that end with close(), or at the latest with this process.

    The options are those of "pvrdma-lab up", such as host_root=True.
    """

    # All that this process has started or attached to, and not closed.
    open_labs: ClassVar[list["Lab"]] = []

    def __init__(self, nodes: int = 2, *, name: str | None = None,
                 **options: Any) -> None:
        control = Control(secrets.token_hex(6) if name is None else name)
        starter = lifetime.Starter(
            control, Options.from_keywords({"nodes": nodes} | options))
        with contextlib.ExitStack() as failing:
            failing.callback(starter.end)
            self._open(control, starter)
            failing.pop_all()

    @classmethod
    def attach(cls, name: str | None = None) -> "Lab":
        """To a lab that is up: by default $PVRDMA_LAB, or "default"."""
        lab = cls.__new__(cls)
        lab._open(Control(name), None)
        return lab

    def _open(self, control: Control,
              starter: lifetime.Starter | None) -> None:
        described = control.ask("describe")
        check_protocol(described["protocol"])
        self._control, self._starter = control, starter
        self._allows_oops = described["allow_oops"]
        self._has_fabric = described["fabric"]
        self._processes: list[Process] = []
        self._captures: list[Capture] = []
        self._lock = threading.Lock()
        self.name, self.folder = control.name, control.folder
        self.nodes = [Node(index + 1, control, described, self._remember)
                      for index in range(len(described["devices"]))]
        self.open_labs.append(self)

    def _remember(self, process: Process) -> None:
        with self._lock:
            old, latest = (self._processes[:-report.COMMANDS],
                           self._processes[-report.COMMANDS:])
            self._processes = [*(each for each in old if each.poll() is None),
                               *latest, process]

    def __repr__(self) -> str:
        return f"<lab {self.name}>"

    def detach(self) -> None:
        """Lets the lab outlast this process, until down()."""
        if self._starter:
            self._starter.keep()
            self._starter = None

    def close(self) -> None:
        """Ends all that this object has started, so not an attached lab."""
        if self not in self.open_labs:
            return
        self.open_labs.remove(self)
        with contextlib.ExitStack() as ending:
            for process in self._processes:
                ending.callback(process.stop)
            if self._starter:
                ending.callback(self._starter.end)
            for capture in self._captures:
                ending.callback(capture.stop)

    def down(self) -> None:
        """Ends the lab, whoever has started it."""
        with contextlib.closing(self):
            lifetime.down(self._control)

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, _: object, failure: object, __: object) -> None:
        """Says what went wrong, before the lab takes the evidence with it."""
        with contextlib.closing(self):
            if isinstance(failure, Exception):
                for title, text in self.report().items():
                    print(f"--- {title} ---\n{text}", end="", file=sys.stderr)
            elif not failure and self._starter and self in self.open_labs:
                self.check_kernels()

    def node(self, which: Which) -> Node:
        """By its number from 1, or its name."""
        if not 1 <= node_number(which) <= len(self.nodes):
            raise LabError(f"there is no node {node_number(which)}: the lab "
                           f"has nodes 1 to {len(self.nodes)}")
        return self.nodes[node_number(which) - 1]

    def pair(self, server: Which, server_command: Command, client: Which,
             client_command: Command, *, port: int | None = None,
             timeout: float | None = None, stop_server: bool = False,
             check: bool = True, **options: Any) -> Pair:
        """Runs a server, and once it listens its client, until both end.

        The timeout is the client's, and the options are Node.start()'s.
        """
        caller = self.node(client)
        options = {"stdin": DEVNULL} | options
        with self.node(server).serve(server_command, port, **options
                                     ) as serving, caller.start(
                                         client_command, **options) as calling:
            status, failure = pair.outcome(serving, calling, timeout,
                                           stop_server)
        if status and check:
            raise LabError("".join([f"{failure}\n", *map(
                report.describe, (serving, calling))]).rstrip())
        return Pair(serving.result(), calling.result(), status, failure)

    def _change_link(self, ends: Iterable[Which | None], device: int | None,
                     settings: dict[str, Any]) -> None:
        self._control.ask(
            "link", settings=settings,
            nodes=[self.node(end).number for end in ends if end is not None],
            device=None if device is None else number("device", device))

    def cut(self, node: Which, other: Which | None = None, *,
            device: int | None = None) -> None:
        """Pulls a node's cable, or drops all frames between two nodes."""
        self._change_link([self.node(node), other], device, {"cut": True})

    def heal(self, node: Which | None = None, other: Which | None = None, *,
             device: int | None = None) -> None:
        """Undoes that cut, or without a node all changes to links."""
        self._change_link([node, other], device, {"cut": False})

    def link(self, node: Which, other: Which, *, loss: float | None = None,
             delay: float | None = None, rate: int | None = None,
             device: int | None = None) -> None:
        """In percent, ms and Mbit/s. What is not given stays as it is."""
        given = {"loss": loss, "delay": delay, "rate": rate}
        self._change_link([self.node(node), self.node(other)], device, {
            name: number(name, value) for name, value in given.items()
            if value is not None})

    def partition(self, *groups: Which | Iterable[Which]) -> None:
        """Lets frames pass only within each group. The rest form one more."""
        self._control.ask("partition", groups=[
            [self.node(each).number for each in listed(group)]
            for group in groups])

    def capture(self, file: AnyPath | IO[bytes], *, snaplen: int | None = None,
                keep: int | None = None) -> Capture:
        """Starts to record the switch's frames, or their first bytes.

        Past `keep` MiB, the file becomes FILE.old and starts again.
        """
        if self._has_fabric:
            print("pvrdma-lab: with --fabric, RDMA between pvrdma nodes does "
                  "not pass the switch, and is not captured", file=sys.stderr)
        capture = Capture(self._control.connect("capture"), file, snaplen,
                          keep)
        self._captures.append(capture)
        return capture

    def status(self) -> Any:
        """As "pvrdma-lab status --json" prints it."""
        return self._control.ask("status")

    def counters(self, reset: bool = False) -> Any:
        """Of the nodes that answer, by name, and of the "switch"."""
        found: dict[str, Any] = {}
        for node in self.nodes:
            with contextlib.suppress(LabError):
                found[node.name] = node.counters(reset)
        found["switch"] = {
            port.get("mac", port["name"]): {
                f"switch_{key.replace('-', '_')}": value
                for key, value in port.items() if key[:3] in ("rx-", "tx-")}
            for port in self._control.ask("switch")["ports"]}
        return found

    def mark(self) -> float:
        """A time for `since`, which parts exactly what came before it."""
        return float(self._control.ask("mark"))

    def why(self, since: float = 0) -> Why:
        return Why(**self._control.ask("why", since=since))

    def check_kernels(self, since: float = 0) -> None:
        """Fails if one has oopsed, unless the lab has allow_oops."""
        if not self._allows_oops:
            for oops in self._control.ask("kernel_failures", kind="oops",
                                          since=since):
                raise LabError(f"node{oops['node']}: {oops['what']}: "
                               f"{oops['cause']}")

    def report(self, since: float = 0) -> dict[str, str]:
        """By title: why, the latest commands, and each kernel's log."""
        try:
            return report.sections(
                str(self.why(since)),
                [each for each in self._processes
                 if each.started_at >= since or each.poll() is None],
                self.nodes, since)
        except (LabError, OSError) as error:
            return {"why": f"{error}\n"}
