# SPDX-License-Identifier: GPL-2.0-or-later
"""The process that owns a running lab: its switch and its nodes.

Each request has a thread, so that a node which is stuck holds back only its
own.
"""

import contextlib
import itertools
import os
import resource
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, TypeVar

from .control import read_line, send_line
from ..errors import LabError
from .links import Links, set_cable
from .node import ANSWER_SECONDS, Node
from .plan import Plan
from ..processes import listen
from ..qemu import accelerator
from ..server import Server

REQUEST_SECONDS = 10
Result = TypeVar("Result")


def for_each(nodes: list[Node],
             work: Callable[[Node], Result]) -> list[Result]:
    """All at once. A failure does not wait for the others."""
    pool = ThreadPoolExecutor(len(nodes))
    results = [pool.submit(work, node) for node in nodes]
    pool.shutdown(wait=False)
    for done in as_completed(results):
        done.result()
    return [each.result() for each in results]


def place_logs(plan: Plan, folder: Path) -> None:
    if plan.logs:
        for name in ("server", *(f"guest{number + 1}"
                                 for number in range(plan.nodes))):
            (plan.logs / f"{name}.log").write_text("")
            (folder / f"{name}.log").symlink_to(plan.logs / f"{name}.log")


class Supervisor:
    """Each method "on_NAME" answers the request NAME."""

    def __init__(self, plan: Plan, server: Server, links: Links,
                 nodes: list[Node]) -> None:
        self.plan = plan
        self.server = server
        self.links = links
        self.nodes = nodes
        self.listener = listen(server.folder / "control")

    @classmethod
    @contextlib.contextmanager
    def started(cls, plan: Plan, folder: Path) -> Iterator["Supervisor"]:
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 16), most))
        place_logs(plan, folder)
        with contextlib.ExitStack() as running:
            server = Server(folder)
            running.callback(server.stop)
            links = Links(plan, server)
            nodes = [Node(number + 1, plan, server)
                     for number in range(plan.nodes)]
            running.callback(lambda: for_each(nodes, Node.stop))
            for_each(nodes, Node.start)
            yield cls(plan, server, links, nodes)

    def serve(self) -> None:
        while True:
            threading.Thread(target=self.answer, daemon=True,
                             args=[self.listener.accept()[0]]).start()

    def answer(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            try:
                connection.settimeout(REQUEST_SECONDS)
                arguments = read_line(connection)
                connection.settimeout(None)
                request = arguments.pop("request")
                if request == "run":
                    self.run(connection, self.node(arguments["node"]))
                else:
                    send_line(connection, result=getattr(
                        self, f"on_{request}")(**arguments))
            except (LabError, OSError) as error:
                send_line(connection, error=str(error))

    def node(self, number: int) -> Node:
        if not 1 <= number <= len(self.nodes):
            raise LabError(f"there is no node {number}: the lab has nodes 1 "
                           f"to {len(self.nodes)}")
        return self.nodes[number - 1]

    def run(self, connection: socket.socket, node: Node) -> None:
        node.running_guest(may_be_paused=False)
        streams = node.streams
        if not streams:
            raise LabError(f"node {node.number} is booting: try again")
        number = streams.reserve()
        with contextlib.suppress(OSError):
            send_line(connection, result={
                "folder": self.plan.working_folder(),
                "share": self.plan.share and str(self.plan.share),
                "root": self.plan.root and str(self.plan.root)})
        streams.relay(number, connection)

    def on_status(self) -> Any:
        def describe(node: Node) -> Any:
            state, guest = node.state(), node.guest
            assert guest
            return {"node": node.number, "state": state, "address": guest.ipv4,
                    "has_device": node.has_device, "devices": node.devices,
                    "provider": (self.plan.provider_in_use if node.has_device
                                 else "rxe"),
                    "pid": guest.process.pid, "log": str(guest.log.resolve())}

        return {"device": self.plan.device(self.server.folder),
                "accelerator": accelerator()[1],
                "nodes": for_each(self.nodes, describe)}

    def on_qmp(self, node: int, command: str,
               arguments: dict[str, Any]) -> Any:
        return self.node(node).qmp(command, arguments)

    def on_counters(self, node: int, reset: bool) -> Any:
        return self.node(node).counters(reset)

    def on_interrupted_verbs(self) -> list[int]:
        """For each node, how often its driver has given up waiting."""
        return for_each(self.nodes, lambda node: node.output(
            "/.lab/busybox/dmesg", ANSWER_SECONDS
        ).count("completion timeout or interrupted"))

    def on_switch(self) -> Any:
        return self.server.monitor.execute("query-switch")

    def on_migrate(self, node: int) -> int:
        return self.node(node).migrate()

    def on_crash(self, node: int) -> None:
        self.node(node).crash()

    def on_reboot(self, node: int) -> None:
        self.node(node).reboot()

    def on_link(self, nodes: list[int], device: int | None,
                settings: dict[str, Any]) -> None:
        """Of a pair. For one node, or for all, it can only be cut or heal."""
        if device is not None and device >= self.plan.devices:
            raise LabError("the nodes have one device: give up --devices 2")
        chosen = [self.node(number) for number in nodes]
        if len(chosen) == 2:
            self.links.change(chosen[0], chosen[1], device, **settings)
        elif chosen:
            set_cable(chosen[0], device, not settings["cut"])
        else:
            self.links.heal_all()
            for node in self.nodes:
                if node.state() in ("running", "paused"):
                    set_cable(node, device, True)

    def on_partition(self, groups: list[list[int]]) -> None:
        """The nodes that are not named are one more group."""
        side = {self.node(number): index for index, group in enumerate(groups)
                for number in group}
        if len(side) != sum(map(len, groups)):
            raise LabError("a node can be in only one group")
        for one, other in itertools.combinations(self.nodes, 2):
            self.links.change(one, other, None,
                              cut=side.get(one) != side.get(other))

    def on_down(self) -> None:
        os.kill(os.getpid(), signal.SIGTERM)
