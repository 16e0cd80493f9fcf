# SPDX-License-Identifier: GPL-2.0-or-later
"""Rules for faults, as words on a command line. The device judges the values.
"""

import re
from typing import Any

from ..errors import LabError
from .top import Execute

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

    return re.sub(r"(?i)\bpeer=node(\d{1,9})(?![^\s;])", address, rules)


def parse(text: str) -> dict[str, str]:
    """The arguments of rdma-inject."""
    fault, *words = text.split() or [""]
    rule = {"fault": fault}
    for word in words:
        key, equals, value = word.partition("=")
        key = key.lower()
        if not equals or key in rule or key not in KEYS:
            raise LabError(f"'{word}' is not valid: use KEY=VALUE, once each, "
                           f"with {', '.join(KEYS)}")
        rule[key] = value
    return rule


def numbered(rules: list[Any], numbers: list[str]) -> list[Any]:
    for number in numbers:
        if not any(str(rule["rule"]) == number for rule in rules):
            raise LabError(f"there is no rule {number}: leave --clear out to "
                           "list the rules")
    return [rule for rule in rules if str(rule["rule"]) in numbers]


def remove(execute: Execute, rules: list[Any]) -> None:
    for rule in rules:
        execute("rdma-clear-faults", id=rule["id"], rule=rule["rule"])


def add(execute: Execute, devices: dict[str, int], nodes: int,
        text: str) -> None:
    """To all of these devices, or to none."""
    added = []
    try:
        for name, index in devices.items():
            added.append({"id": name} | execute(
                "rdma-inject", id=name,
                **parse(with_addresses(text, nodes, index))))
    except LabError:
        remove(execute, added)
        raise


def change(execute: Execute, devices: dict[str, int], nodes: int,
           words: list[str], old: list[Any] | None) -> None:
    """`devices` has their indices. `old` has their rules, with --clear."""
    text = " ".join(words)
    if old is not None and re.fullmatch(r"\d[\d,\s]*", text):
        old = numbered(old, re.findall(r"\d+", text))
    elif words:
        # First, so that the old rules stay if the new one is refused.
        add(execute, devices, nodes, text)
    remove(execute, old or [])


def describe(rule: Any) -> str:
    return (f"{rule['id']} rule {rule['rule']}: {rule['hits']} hits in "
            f"{rule['seen']} matches: {rule['fault']} {rule['arguments']}")
