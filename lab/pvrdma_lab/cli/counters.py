# SPDX-License-Identifier: GPL-2.0-or-later
"""The devices' counters and the switch's, for people and for Prometheus."""

from typing import Any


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
