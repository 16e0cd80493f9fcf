# SPDX-License-Identifier: GPL-2.0-or-later
"""The state of the lab's links, which its switch carries out."""

import itertools
import threading
from typing import Any

from .node import Node
from ..errors import LabError
from ..options import Options
from ..server import Server

# A node, and the index of one of its devices.
End = tuple[Node, int]
UNITS = {"loss": "%", "delay": " ms", "rate": " Mbit/s"}


def describe(settings: dict[str, Any]) -> str:
    return ", ".join([*["cut"] * settings.get("cut", False),
                      *(f"{name} {settings[name]:g}{unit}"
                        for name, unit in UNITS.items() if settings.get(name))]
                     ) or "clear"


class Links:
    def __init__(self, options: Options, server: Server) -> None:
        self.options, self.server = options, server
        self.lock = threading.Lock()
        self.usual: dict[str, Any] = {"cut": False, "loss": options.loss,
                                      "delay": options.delay, "rate": 0}
        self.changes: dict[tuple[End, End], dict[str, Any]] = {}
        self.heal_all()

    def set_link(self, settings: dict[str, Any], **pair: Any) -> None:
        self.server.monitor.execute(
            "switch-set-link", loss=settings["loss"] / 100,
            **{"delay-ms": settings["delay"]}, **pair)

    def change(self, one: Node, other: Node, device: int | None,
               **settings: Any) -> str:
        """Those that are not named stay. Returns all, for people."""
        if one is other:
            raise LabError("a link is between two different nodes")
        if self.options.fabric:
            raise LabError("--fabric goes around the switch: leave it out, or "
                           "use 'pvrdma-lab fault', which acts on every link")
        one, other = sorted((one, other), key=lambda node: node.number)
        with self.lock:
            for a, b in itertools.product(one.indices(device), repeat=2):
                ends = (one, a), (other, b)
                now = self.changes.get(ends, self.usual) | settings
                self.set_link(now, a=one.macs[a].hex(":"), cut=now["cut"],
                              b=other.macs[b].hex(":"), mbit=now["rate"])
                self.changes[ends] = now
        return describe(now)

    def heal_all(self) -> None:
        with self.lock:
            self.changes.clear()
            self.set_link(self.usual)

    def status(self, nodes: list[Node]) -> list[Any]:
        """All that is not a plain link. Each entry has a text for people."""
        with self.lock:
            changes = [(ends, now) for ends, now in self.changes.items()
                       # The two devices of a node are in different networks.
                       if now != self.usual and ends[0][1] == ends[1][1]]
        found: list[Any] = []
        if any(self.usual.values()):
            found.append({"nodes": [], **self.usual,
                          "text": f"every link: {describe(self.usual)}"})
        found += [{"nodes": [node.number], "device": index, "cut": True,
                   "text": f"{node.label(index)}: its cable is pulled"}
                  for node in nodes for index in sorted(node.pulled)]
        return found + [
            now | {"nodes": [one.number, other.number], "device": index,
                   "text": f"node{one.number} to {other.label(index)}: "
                           + describe(now)}
            for ((one, index), (other, _)), now in changes]
