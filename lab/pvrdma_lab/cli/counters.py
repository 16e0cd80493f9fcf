# SPDX-License-Identifier: GPL-2.0-or-later
"""The devices' counters and the switch's, for people and for Prometheus."""

import contextlib
from typing import Any

from .control import ask
from ..errors import LabError


def collect(name: str, chosen: int | None, reset: bool) -> Any:
    """Without a choice, of the nodes that answer and of the switch."""
    if chosen is not None:
        return {f"node{chosen}": ask(name, "counters", node=chosen,
                                     reset=reset)}
    found: dict[str, Any] = {}
    for node in ask(name, "status")["nodes"]:
        with contextlib.suppress(LabError):
            found |= collect(name, node["node"], reset)
    found["switch"] = {
        port.get("mac", port["name"]): {
            f"switch_{key.replace('-', '_')}": value
            for key, value in port.items() if key[:3] in ("rx-", "tx-")}
        for port in ask(name, "switch")["ports"]}
    return found


def rows(found: Any) -> list[tuple[str, str, str, int]]:
    return [(name, node, device, value) for node, devices in found.items()
            for device, values in devices.items()
            for name, value in sorted(values.items())]


def as_text(found: Any) -> str:
    return "".join(f"{f'{node}/{device}':25} {name:30} {value:14}\n"
                   for name, node, device, value in rows(found) if value)


def as_prometheus(found: Any) -> str:
    lines, last = [], None
    for name, node, device, value in sorted(rows(found)):
        is_gauge = name.startswith("live_")
        metric = f"pvrdma_{name}" + "_total" * (not is_gauge)
        if name != last:
            lines.append(f"# TYPE {metric} "
                         f"{'gauge' if is_gauge else 'counter'}")
        lines.append(f'{metric}{{node="{node}",device="{device}"}} {value}')
        last = name
    return "\n".join([*lines, ""])
