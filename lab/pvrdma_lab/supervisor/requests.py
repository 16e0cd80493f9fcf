# SPDX-License-Identifier: GPL-2.0-or-later
"""A running lab's switch and nodes, and the requests that it answers.

Each request has a thread, so that a node which is stuck holds back only its
own.
"""

import contextlib
import itertools
import os
import resource
import select
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, TypeVar

from .history import History, now_ms
from .links import Links
from .node import Node
from .plan import Plan
from ..control import PROTOCOL, read_line, send_line
from ..errors import LabError
from ..processes import listen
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
                                 for number in range(plan.options.nodes))):
            (plan.logs / f"{name}.log").write_text("")
            (folder / f"{name}.log").symlink_to(plan.logs / f"{name}.log")


class Supervisor:
    """Each method "on_NAME" answers the request NAME."""

    def __init__(self, plan: Plan, server: Server, links: Links,
                 history: History, nodes: list[Node]) -> None:
        self.plan = plan
        self.server = server
        self.links = links
        self.history = history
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
            links, history = Links(plan.options, server), History()
            nodes = [Node(number + 1, plan, server, history)
                     for number in range(plan.options.nodes)]
            running.callback(lambda: for_each(nodes, Node.stop))
            for_each(nodes, Node.start)
            yield cls(plan, server, links, history, nodes)

    def serve(self, until: int) -> None:
        """Until that descriptor can be read."""
        waiter = select.poll()
        waiter.register(self.listener, select.POLLIN)
        waiter.register(until, select.POLLIN)
        while until not in dict(waiter.poll()):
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
            send_line(connection, result=None)
        streams.relay(number, connection)

    def on_describe(self) -> Any:
        """What never changes."""
        options = self.plan.options
        return {"protocol": PROTOCOL, "folder": self.plan.working_folder(),
                "share": options.share, "root": options.root,
                "fabric": options.fabric, "allow_oops": options.allow_oops,
                "devices": [node.devices for node in self.nodes]}

    def on_status(self) -> Any:
        def status(node: Node) -> Any:
            state, guest = node.state(), node.guest
            assert guest
            return {"node": node.number, "state": state, "address": guest.ipv4,
                    "has_device": node.has_device, "devices": node.devices,
                    "provider": (self.plan.provider_in_use if node.has_device
                                 else "rxe"),
                    "pid": guest.process.pid, "log": str(guest.log.resolve())}

        return {"device": self.plan.device(self.server.folder),
                "accelerator": self.plan.accelerator[1].partition(",")[0],
                "nodes": for_each(self.nodes, status),
                "links": self.links.status(self.nodes)}

    def on_qmp(self, node: int, command: str,
               arguments: dict[str, Any]) -> Any:
        return self.node(node).qmp(command, arguments)

    def on_counters(self, node: int, reset: bool) -> Any:
        return self.node(node).counters(reset)

    def on_mark(self) -> float:
        """Later than all that has happened, and earlier than all that will."""
        for_each(self.nodes, Node.read_failures)
        mark = now_ms() + 1
        time.sleep(0.001)
        return mark / 1000

    def on_why(self, since: float) -> Any:
        silent: dict[int, str] = {}

        def waiting(node: Node) -> list[Any]:
            try:
                node.running_guest()
            except LabError as error:
                silent[node.number] = str(error)
                node.console.read()
                return []
            if not node.has_device:
                silent[node.number] = (
                    f"node {node.number} has Soft-RoCE, which gives no causes "
                    "and counts only retries that ran out and failed sends")
            return [{"node": node.number, "qp": qp["number"],
                     "source": device.get("id", device["path"]),
                     "waits-for": qp["waits-for"]}
                    for device in node.read_failures(qps=True)
                    for qp in device["qps"] if "waits-for" in qp]

        waits = [*itertools.chain(*for_each(self.nodes, waiting))]
        owners = {address: node.number for node in self.nodes
                  for address in node.failures.addresses}
        return {"failures": [each | {"peer-node": owners.get(each.get("peer"))}
                             for each in self.history.failures(since)],
                "events": self.history.events(since), "waiting": waits,
                "links": [each["text"]
                          for each in self.links.status(self.nodes)],
                "silent": [text for _, text in sorted(silent.items())]}

    def on_kernel_failures(self, kind: str, since: float) -> Any:
        """It asks nothing of the nodes, so it is quick."""
        for node in self.nodes:
            node.console.read()
        return [each for each in self.history.failures(since)
                if each["kind"] == kind]

    def on_console(self, node: int, since: float) -> str:
        return self.node(node).console.text(since)

    def on_switch(self) -> Any:
        return self.server.monitor.execute("query-switch")

    def on_migrate(self, node: int) -> int:
        return self.node(node).migrate()

    def on_crash(self, node: int) -> None:
        self.node(node).crash()

    def on_reboot(self, node: int) -> None:
        self.node(node).reboot()

    def on_pause(self, node: int, is_paused: bool) -> None:
        self.node(node).qmp("stop" if is_paused else "cont", {})
        self.node(node).note_event("it was paused" if is_paused
                                   else "it was resumed")

    def on_link(self, nodes: list[int], device: int | None,
                settings: dict[str, Any]) -> None:
        """Of a pair. For one node, or for all, it can only be cut or heal."""
        if device is not None and device >= self.plan.options.devices:
            raise LabError("the nodes have one device: give up --devices 2")
        chosen = [self.node(number) for number in nodes]
        if len(chosen) == 2:
            now = self.links.change(chosen[0], chosen[1], device, **settings)
            what = f"node{nodes[0]} to {chosen[1].label(device)}: {now}"
        elif chosen:
            chosen[0].set_cable(device, not settings["cut"])
            what = (f"{chosen[0].label(device)}: its cable was "
                    + ("pulled" if settings["cut"] else "put back"))
        else:
            self.links.heal_all()
            for node in self.nodes:
                if node.state() in ("running", "paused"):
                    node.set_cable(device, True)
            what = "all links were healed"
        self.history.add_event(what)

    def on_partition(self, groups: list[list[int]]) -> None:
        """The nodes that are not named are one more group."""
        side = {self.node(number): index for index, group in enumerate(groups)
                for number in group}
        if len(side) != sum(map(len, groups)):
            raise LabError("a node can be in only one group")
        for one, other in itertools.combinations(self.nodes, 2):
            self.links.change(one, other, None,
                              cut=side.get(one) != side.get(other))
        self.history.add_event("partition: " + " | ".join(
            ",".join(f"node{node.number}" for node in self.nodes
                     if side.get(node) == index)
            for index in dict.fromkeys(map(side.get, self.nodes))))

    def on_down(self) -> None:
        os.kill(os.getpid(), signal.SIGTERM)
