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

from .capture import stream_frames
from .control import read_line, send_line
from ..errors import LabError
from ..files import image, tools_disk
from ..guest import Guest
from ..migration import migrate
from ..pair import boot
from ..qemu import accelerator, file_server
from .session import relay
from ..switch import Switch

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

    def fetch(self) -> None:
        """Beforehand, so that the user sees the progress."""
        image()
        self.options()
        if self.share:
            file_server()

    def options(self) -> list[str]:
        size = f"{self.mebibytes}M"
        return [*accelerator(), "-no-reboot", "-smp", str(self.cpus),
                "-m", size, "-machine", "memory-backend=ram", "-object",
                f"memory-backend-memfd,id=ram,size={size},share=on",
                *(tools_disk(*self.packages) if self.packages else [])]

    def device(self, folder: Path) -> str:
        return f"pvrdma,fabric={folder}/fabric" if self.fabric else "pvrdma"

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
    def __init__(self, plan: Plan, folder: Path, switch: Switch,
                 guests: list[Guest]) -> None:
        self.plan = plan
        self.folder = folder
        self.switch = switch
        self.guests = guests
        self.listener = socket.create_server(str(folder / "control"),
                                             family=socket.AF_UNIX)

    @classmethod
    @contextlib.contextmanager
    def started(cls, plan: Plan, folder: Path) -> Iterator["Supervisor"]:
        switch = Switch(folder / "switch", plan.loss, plan.delay)
        with boot(folder, *(
                {"netdev": switch.netdev, "options": plan.options(),
                 "shells": SHELLS, "share": plan.share,
                 "device": (None if number in plan.soft_roce
                            else plan.device(folder))}
                for number in range(1, plan.nodes + 1))) as guests:
            for guest in guests:
                plan.set_up(guest)
            yield cls(plan, folder, switch, guests)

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
        elif request == "capture":
            in_background(stream_frames, connection, self.switch)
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
        return self.guest(node).monitor.execute(command, **arguments)

    def migrate(self, node: int) -> int:
        return migrate(self.guest(node))

    def down(self) -> None:
        os.kill(os.getpid(), signal.SIGTERM)
