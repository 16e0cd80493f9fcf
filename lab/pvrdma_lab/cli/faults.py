# SPDX-License-Identifier: GPL-2.0-or-later
"""Rules for faults, as words on a command line."""

import contextlib
from typing import Any

from ..errors import LabError

TEXTS = ("peer", "opcode", "status", "command", "message", "direction",
         "queue")
NUMBERS = ("qp", "min-size", "max-size", "after", "count", "probability",
           "seed", "ms")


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
        if not equals or key in rule or key not in TEXTS + NUMBERS:
            raise LabError(f"'{word}' is not valid: use KEY=VALUE, once each, "
                           f"with {', '.join(TEXTS + NUMBERS)}")
        rule[key] = value_of(key, addresses.get(text, text))
    return rule


def describe(rule: Any) -> str:
    return (f"{rule['id']} rule {rule['rule']}: {rule['hits']} hits in "
            f"{rule['seen']} matches: {rule['fault']} {rule['arguments']}")
