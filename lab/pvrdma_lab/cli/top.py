# SPDX-License-Identifier: GPL-2.0-or-later
"""Live rates and errors of the devices behind any monitors."""

import itertools
import re
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

from ..errors import LabError
from ..monitor import Monitor

# A QMP command and its arguments, for one QEMU.
Execute = Callable[..., Any]
Sample = dict[str, tuple[Any, dict[str, int]]]

SENT = ("tx_bytes", "fabric_tx_bytes", "loopback_bytes", "verbs_send_bytes")
RECEIVED = ("rx_bytes", "fabric_rx_bytes", "loopback_bytes",
            "verbs_receive_bytes")
TROUBLE = re.compile(r"bad_|_drop_|_naks|fail|retr|timeouts|invalid|missed|"
                     r"duplicate|errors|gids_|over_budget|pin_cache_full")
ROW = "{:20} {:5} {:>6} {:>10} {:>10} {:>14}"
CLEAR = "\033[H\033[2J"


def connect(address: str) -> Execute:
    """To a UNIX socket's path, or HOST:PORT."""
    try:
        if match := re.fullmatch(r"\[?([^/]+?)\]?:(\d+)", address):
            connection = socket.create_connection((match[1], int(match[2])))
        else:
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(address)
        return Monitor(connection, seconds=10).execute
    except TimeoutError:
        raise LabError(f"{address} does not answer: a QMP socket serves one "
                       "client at a time") from None
    except (OSError, ValueError) as error:
        raise LabError(f"{address} is no QMP socket: {error}") from None


def sample(monitors: dict[str, Execute]) -> Sample:
    return {f"{label}/{device.get('id', device['path'])}":
            (device, execute("qom-get", path=device["path"], property="stats"))
            for label, execute in monitors.items()
            for device in execute("query-rdma", qps=False)}


def describe(label: str, device: Any, now: dict[str, int],
             before: dict[str, int], seconds: float) -> list[str]:
    def rate(*names: str) -> float:
        # A migration starts the counters again.
        return sum(max(now[name] - before[name], 0)
                   for name in names) / seconds

    return [ROW.format(label, "up" if device["port"]["up"] else "down",
                       device["objects"]["qps"], f"{rate(*SENT) / 1e6:.1f}",
                       f"{rate(*RECEIVED) / 1e6:.1f}",
                       f"{rate('completions'):.0f}"),
            *(f"  {name:30} {total:12} in all {rate(name):10.0f}/s"
              for name, total in sorted(now.items())
              if total and TROUBLE.search(name))]


def show(monitors: dict[str, Execute], interval: float,
         count: int | None) -> None:
    before, then = sample(monitors), time.monotonic()
    if not before:
        raise LabError("there is no pvrdma device to watch")
    for _ in range(count) if count else itertools.count():
        time.sleep(interval)
        after, now = sample(monitors), time.monotonic()
        lines = [ROW.format("DEVICE", "PORT", "QPS", "TX MB/s", "RX MB/s",
                            "COMPLETIONS/s")]
        for label, (device, stats) in after.items():
            lines += describe(label, device, stats,
                              before.get(label, after[label])[1], now - then)
        print(CLEAR * (sys.stdout.isatty() and not count) + "\n".join(lines),
              end="\n\n", flush=True)
        before, then = after, now
