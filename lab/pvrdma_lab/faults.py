# SPDX-License-Identifier: GPL-2.0-or-later
"""Rules for faults, as users write them. The device judges the values."""

import re
from collections.abc import Mapping

from .errors import LabError

KEYS = ("peer", "opcode", "status", "command", "message", "direction", "queue",
        "qp", "min-size", "max-size", "after", "count", "probability", "seed",
        "ms")
# Of each node's first and second device, as lab-network sets them.
NETWORKS = ("192.0.2", "198.51.100")


def with_addresses(rules: str, nodes: int, device: int) -> str:
    """Replaces each peer=nodeN by that node's address on this device."""
    def address(found: re.Match[str]) -> str:
        if not 1 <= int(found[1]) <= nodes:
            raise LabError(f"{found[0]} is no node: the lab has nodes 1 to "
                           f"{nodes}")
        return f"peer={NETWORKS[device]}.{int(found[1])}"

    return re.sub(r"(?i)\bpeer=(?:node)?(\d{1,9})(?![^\s;])", address, rules)


def parse(text: str, keywords: Mapping[str, object], nodes: int,
          device: int) -> dict[str, str]:
    """The arguments of rdma-inject."""
    fault, *words = text.split() or [""]
    words += [f"{key.replace('_', '-')}={value}"
              for key, value in keywords.items()]
    rule = {"fault": fault}
    for word in words:
        key, equals, value = with_addresses(word, nodes, device).partition("=")
        key = key.lower()
        if not equals or key in rule or key not in KEYS:
            raise LabError(f"'{word}' is not valid: use KEY=VALUE, once each, "
                           f"with {', '.join(KEYS)}")
        rule[key] = value
    return rule
