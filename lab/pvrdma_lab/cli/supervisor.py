# SPDX-License-Identifier: GPL-2.0-or-later
"""The process that owns a running lab: its switch, its VMs and their shells.

The main thread answers requests in turn. Each stream has threads of its own.
"""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .control import read_line, send_line
from ..errors import LabError
from ..files import QEMU, image, tools_disk
from ..guest import Guest, ServedGuest, mac_address, shared_ram
from ..migration import migrate
from ..pair import boot
from ..qemu import accelerator, file_server
from .session import relay
from ..server import Server, check_stock_qemu

SHELLS = 8
GUEST_FOLDER = "/work"
REQUEST_SECONDS = 10


@dataclass
class Plan:
    nodes: int
    soft_roce: list[int]
    packages: list[str]
    share: Path | None
    fabric: bool
    loss: float
    delay: float
    mtu: int
    mebibytes: int
    cpus: int
    qemu: Path | None

    def fetch(self) -> None:
        """Beforehand, so that the user sees the progress."""
        if self.qemu:
            check_stock_qemu(self.qemu)
        image()
        self.options()
        if self.share:
            file_server()

    def options(self) -> list[str]:
        return [*accelerator(), "-no-reboot", "-smp", str(self.cpus),
                *shared_ram(self.mebibytes),
                *(tools_disk(*self.packages) if self.packages else [])]

    def device(self, folder: Path) -> str:
        return f"pvrdma,fabric={folder}/fabric" if self.fabric else "pvrdma"

    def node(self, number: int, server: Server) -> dict[str, Any]:
        """Its guest's arguments."""
        common = {"options": self.options(), "shells": SHELLS,
                  "share": self.share, "program": self.qemu or QEMU}
        if number in self.soft_roce:
            return common | {"netdev": server.netdev, "device": None}
        if not self.qemu:
            return common | {"netdev": server.netdev,
                             "device": self.device(server.folder)}
        server.add(f"node{number}", mac_address(number), mtu=self.mtu,
                   **{"fabric": "fabric"} if self.fabric else {})
        return common | {"server": server}

    def set_up(self, guest: Guest) -> None:
        guest.configure("pvrdma" if guest.has_device else "rxe", self.mtu)
        hosts = "".join(f"192.0.2.{number} node{number}\n"
                        for number in range(1, self.nodes + 1))
        guest.run(f"cat >>/etc/hosts; hostname node{guest.number}; "
                  f"mkdir {GUEST_FOLDER}", stdin=hosts.encode())
        if self.share:
            guest.run("modprobe virtiofs && "
                      f"mount -t virtiofs work {GUEST_FOLDER}")


def in_background(work: Callable[..., None], *arguments: Any) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


class Supervisor:
    def __init__(self, plan: Plan, folder: Path, server: Server,
                 guests: list[Guest]) -> None:
        self.plan = plan
        self.folder = folder
        self.server = server
        self.guests = guests
        self.listener = socket.create_server(str(folder / "control"),
                                             family=socket.AF_UNIX)

    @classmethod
    @contextlib.contextmanager
    def started(cls, plan: Plan, folder: Path) -> Iterator["Supervisor"]:
        with contextlib.ExitStack() as running:
            server = Server(folder)
            running.callback(server.stop)
            server.monitor.execute("switch-set-link", loss=plan.loss,
                                   **{"delay-ms": plan.delay * 1000})
            guests = running.enter_context(boot(folder, *(
                plan.node(number, server)
                for number in range(1, plan.nodes + 1))))
            for guest in guests:
                plan.set_up(guest)
            yield cls(plan, folder, server, guests)

    def serve(self) -> None:
        while True:
            connection = self.listener.accept()[0]
            try:
                connection.settimeout(REQUEST_SECONDS)
                arguments = read_line(connection)
                connection.settimeout(None)
                self.answer(connection, **arguments)
            except (LabError, OSError) as error:
                with connection, contextlib.suppress(OSError):
                    send_line(connection, error=str(error))

    def answer(self, connection: socket.socket, request: str,
               **arguments: Any) -> None:
        if request == "run":
            shell = self.guest(**arguments).free_shell()
            send_line(connection, result=GUEST_FOLDER)
            shell.command = "a client's"
            in_background(relay, connection, shell)
        else:
            handlers: dict[str, Callable[..., Any]] = {
                "status": self.status, "qmp": self.qmp,
                "migrate": self.migrate, "down": self.down}
            send_line(connection, result=handlers[request](**arguments))
            connection.close()

    def guest(self, node: int) -> Guest:
        if not 1 <= node <= len(self.guests):
            raise LabError(f"there is no node {node}: the lab has nodes 1 to "
                           f"{len(self.guests)}")
        guest = self.guests[node - 1]
        if guest.process.poll() is not None:
            raise LabError(f"node {node} has stopped; see {guest.log}")
        return guest

    def status(self) -> Any:
        return {"device": self.plan.device(self.folder),
                "accelerator": accelerator()[1],
                "nodes": [{"node": guest.number, "address": guest.ipv4,
                           "has_device": guest.has_device,
                           "running": guest.process.poll() is None,
                           "pid": guest.process.pid, "log": str(guest.log)}
                          for guest in self.guests]}

    def qmp(self, node: int, command: str, arguments: dict[str, Any]) -> Any:
        guest = self.guest(node)
        if not isinstance(guest, ServedGuest):
            return guest.monitor.execute(command, **arguments)
        answer = self.server.monitor.execute(command, **arguments)
        if command == "query-rdma":
            return [each for each in answer if each["id"] == guest.name]
        return answer

    def migrate(self, node: int) -> int:
        if isinstance(self.guest(node), ServedGuest):
            raise LabError("a stock QEMU would lose the device in a "
                           "migration: leave --qemu out")
        return migrate(self.guest(node))

    def down(self) -> None:
        os.kill(os.getpid(), signal.SIGTERM)
