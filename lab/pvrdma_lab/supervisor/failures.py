# SPDX-License-Identifier: GPL-2.0-or-later
"""Copies what a node's devices count of failures into the lab's history."""

import re
import threading
from collections.abc import Callable
from typing import Any

# Soft-RoCE keeps no causes, and counts only these.
RXE_COUNTERS = {"retry_exceeded_err": "transport retries exceeded",
                "retry_rnr_exceeded_err": "RNR retries exceeded",
                "send_err": "a packet could not be sent"}
READ_RXE_COUNTERS = ("cd /sys/class/infiniband && /.lab/busybox/grep -H . "
                     "*/ports/1/hw_counters/*_err")
RXE_COUNTER = re.compile(r"^(rxe[01])/\S*/(\w+):(\d{1,20})$", re.M)


class Failures:
    """Devices give totals. The history gets what is new at each reading."""

    def __init__(self, note: Callable[[Any], Any]) -> None:
        self.note = note
        # Held from a question to its answer, so that totals come in order.
        self.lock = threading.Lock()
        self.seen: dict[object, Any] = {}
        self.addresses: set[str] = set()

    def forget(self) -> None:
        """For devices that count from zero again."""
        with self.lock:
            self.seen = {}

    def take(self, totals: list[Any]) -> None:
        seen: dict[object, Any] = {}
        for total in totals:
            key = tuple(value for name, value in sorted(total.items())
                        if name not in ("time-ms", "count"))
            seen[key] = total
            if total != self.seen.get(key) and total["count"]:
                # The count starts again if the device had dropped the entry.
                more = total["count"] - self.seen.get(key, {}).get("count", 0)
                self.note(total | {"count": more} if more > 0 else total)
        self.seen = seen

    def read_devices(self, query: Callable[[], Any]) -> Any:
        """Returns the answer of query-rdma."""
        with self.lock:
            devices = query()
            self.take([{"source": device.get("id", device["path"])} | failure
                       for device in devices
                       for failure in device["failures"]])
            self.addresses = self.addresses | {
                gid["address"] for device in devices for gid in device["gids"]}
        return devices

    def read_soft_roce(self, output: Callable[[str], str]) -> None:
        with self.lock:
            if counters := RXE_COUNTER.findall(output(READ_RXE_COUNTERS)):
                self.take([{"source": device, "kind": "counter",
                            "what": RXE_COUNTERS[name], "count": int(count)}
                           for device, name, count in counters
                           if name in RXE_COUNTERS])
