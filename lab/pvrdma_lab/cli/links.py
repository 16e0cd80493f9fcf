# SPDX-License-Identifier: GPL-2.0-or-later
"""The state of the lab's links, which its switch carries out."""

import itertools
import threading
from typing import Any

from ..errors import LabError
from .node import Node
from .plan import Plan
from ..server import Server

Pair = tuple[bytes, bytes]


class Links:
    def __init__(self, plan: Plan, server: Server) -> None:
        self.plan, self.server = plan, server
        self.lock = threading.Lock()
        self.usual = {"loss": plan.loss, "delay-ms": plan.delay_ms}
        self.changes: dict[Pair, dict[str, Any]] = {}
        server.monitor.execute("switch-set-link", **self.usual)

    def change(self, one: Node, other: Node, device: int | None,
               **settings: Any) -> None:
        """Those that are not named stay as they are."""
        if one is other:
            raise LabError("a link is between two different nodes")
        if self.plan.fabric:
            raise LabError("--fabric goes around the switch: leave it out, or "
                           "use 'pvrdma-lab fault', which acts on every link")
        chosen = slice(None) if device is None else slice(device, device + 1)
        with self.lock:
            for ends in itertools.product(one.macs[chosen],
                                          other.macs[chosen]):
                a, b = sorted(ends)
                now = self.changes.get((a, b), self.usual) | settings
                self.server.monitor.execute(
                    "switch-set-link", a=a.hex(":"), b=b.hex(":"), **now)
                self.changes[a, b] = now

    def heal_all(self) -> None:
        with self.lock:
            self.changes.clear()
            self.server.monitor.execute("switch-set-link", **self.usual)


def set_cable(node: Node, device: int | None, up: bool) -> None:
    """The guest sees its carrier go, and its port with it."""
    for index in range(len(node.macs)) if device is None else [device]:
        node.qmp("set_link", {"name": node.netdevs[index], "up": up})
