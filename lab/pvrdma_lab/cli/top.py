# SPDX-License-Identifier: GPL-2.0-or-later
"""Live rates and errors of the devices behind any monitors."""

import contextlib
import itertools
import json
import re
import socket
import sys
import time
from pathlib import Path
from typing import Any

from ..errors import LabError
from ..monitor import Execute, Monitor
from ..processes import connect as connect_to_path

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
            connection = connect_to_path(Path(address))
        return Monitor(connection, seconds=10).execute
    except TimeoutError:
        raise LabError(f"{address} does not answer: a QMP socket serves one "
                       "client at a time") from None
    except (OSError, ValueError) as error:
        raise LabError(f"{address} is no QMP socket: {error}") from None


def sample(monitors: dict[str, Execute]) -> tuple[Sample, list[str]]:
    """Also returns the monitors that gave nothing."""
    found, silent = {}, list(monitors)
    for label, execute in monitors.items():
        with contextlib.suppress(LabError, OSError):
            for device in execute("query-rdma", qps=False):
                found[f"{label}/{device.get('id', device['path'])}"] = (
                    device,
                    execute("qom-get", path=device["path"], property="stats"))
            silent.remove(label)
    return found, silent


def summarise(device: Any, now: dict[str, int], before: dict[str, int],
              seconds: float) -> Any:
    def rate(*names: str) -> float:
        # A migration starts the counters again.
        return sum(max(now[name] - before[name], 0)
                   for name in names) / seconds

    return {"up": device["port"]["up"], "qps": device["objects"]["qps"],
            "tx_bytes_per_second": rate(*SENT),
            "rx_bytes_per_second": rate(*RECEIVED),
            "completions_per_second": rate("completions"),
            "errors": {name: {"total": total, "per_second": rate(name)}
                       for name, total in sorted(now.items())
                       if total and TROUBLE.search(name)}}


def as_text(devices: Any, silent: list[str]) -> str:
    lines = [ROW.format("DEVICE", "PORT", "QPS", "TX MB/s", "RX MB/s",
                        "COMPLETIONS/s")]
    for label, each in devices.items():
        lines.append(ROW.format(
            label, "up" if each["up"] else "down", each["qps"],
            f"{each['tx_bytes_per_second'] / 1e6:.1f}",
            f"{each['rx_bytes_per_second'] / 1e6:.1f}",
            f"{each['completions_per_second']:.0f}"))
        lines += [f"  {name:30} {error['total']:12} in all "
                  f"{error['per_second']:10.0f}/s"
                  for name, error in each["errors"].items()]
    return "\n".join([*lines, *(f"{label:20} does not answer"
                                for label in silent), ""])


def show(monitors: dict[str, Execute], interval: float, count: int | None,
         as_json: bool) -> None:
    (before, silent), then = sample(monitors), time.monotonic()
    if not before:
        raise LabError(f"{', '.join(silent)}: no answer" if silent
                       else "there is no pvrdma device to watch")
    for _ in range(count) if count else itertools.count():
        time.sleep(interval)
        (after, silent), now = sample(monitors), time.monotonic()
        devices = {label: summarise(device, stats, before.get(
            label, after[label])[1], now - then)
            for label, (device, stats) in after.items()}
        print(json.dumps({"devices": devices, "silent": silent}) if as_json
              else CLEAR * (sys.stdout.isatty() and not count)
              + as_text(devices, silent), flush=True)
        if len(silent) == len(monitors):
            raise LabError("no monitor answers any more")
        before, then = after, now
