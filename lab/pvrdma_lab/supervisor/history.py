# SPDX-License-Identifier: GPL-2.0-or-later
"""What has happened in a lab. It outlasts the nodes."""

import json
import threading
import time
from collections import defaultdict, deque
from typing import Any

# Of each kind in each node, so that a flood of one hides no other.
KEPT = 256


def now_ms() -> int:
    return time.time_ns() // 10**6


def is_since(time_ms: int, since: float) -> bool:
    return time_ms + 0.5 > since * 1000


class History:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.entries: dict[object, deque[Any]] = defaultdict(
            lambda: deque(maxlen=KEPT))

    def add(self, entry: Any) -> Any:
        """It has a source, a kind and a what, and may have a node."""
        entry = {"time-ms": now_ms(), "count": 1} | entry
        with self.lock:
            self.entries[entry.get("node"), entry["kind"]].append(entry)
        return entry

    def add_event(self, what: str, **node: int) -> None:
        self.add({"source": "lab", "kind": "event", "what": what} | node)

    def since(self, since: float) -> list[Any]:
        with self.lock:
            return sorted((each for kept in self.entries.values()
                           for each in kept
                           if is_since(each["time-ms"], since)),
                          key=lambda each: int(each["time-ms"]))

    def events(self, since: float) -> list[Any]:
        return [each for each in self.since(since) if each["kind"] == "event"]

    def failures(self, since: float) -> list[Any]:
        """Those that are alike become one, with the time of the latest."""
        merged: dict[str, Any] = {}
        for each in self.since(since):
            if each["kind"] != "event":
                key = json.dumps(each | {"time-ms": 0, "count": 0})
                count = merged.pop(key, {"count": 0})["count"] + each["count"]
                merged[key] = each | {"count": count}
        return list(merged.values())
