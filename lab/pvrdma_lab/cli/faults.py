# SPDX-License-Identifier: GPL-2.0-or-later
"""Rules for faults, as words on a command line."""

import contextlib
from typing import Any

from ..errors import LabError

TEXTS = ("status", "opcode", "peer", "message", "command", "queue")


def value_of(key: str, text: str) -> Any:
    """The device judges it. QMP only wants numbers as numbers."""
    if key not in TEXTS:
        with contextlib.suppress(ValueError):
            return int(text, 0)
        with contextlib.suppress(ValueError):
            return float(text)
    return text


def parse(words: list[str], lab: Any) -> dict[str, Any]:
    """The arguments of rdma-inject."""
    addresses = {f"node{node['node']}": node["address"]
                 for node in lab["nodes"]}
    rule = {"fault": words[0]}
    for word in words[1:]:
        key, equals, text = word.partition("=")
        if not equals or key in (*rule, "id"):
            raise LabError(f"'{word}' is not KEY=VALUE with a new key")
        rule[key] = value_of(key, addresses.get(text, text))
    return rule


def describe(rule: Any) -> str:
    rest = [f"{key}={value}" for key, value in rule.items()
            if key not in ("id", "path", "rule", "fault", "hits", "seen")]
    return (f"{rule['id']} rule {rule['rule']}: "
            f"{' '.join([rule['fault'], *rest])}: {rule['hits']} hits in "
            f"{rule['seen']} matches")
