# SPDX-License-Identifier: GPL-2.0-or-later
"""A node's rules for faults, while they are in its devices."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import LabError
from ..monitor import Execute


class Rules:
    """Some rules of one node. As a context, it removes them at its end."""

    def __init__(self, execute: Execute, rules: Iterable[Any]) -> None:
        self._execute = execute
        self._keys = {(rule["id"], rule["rule"]) for rule in rules}

    def query(self) -> list[Any]:
        """Those that are still there, as query-rdma-faults gives them."""
        return [rule for rule in self._execute("query-rdma-faults")
                if (rule["id"], rule["rule"]) in self._keys]

    @property
    def hits(self) -> int:
        """How often they have acted."""
        return sum(rule["hits"] for rule in self.query())

    def remove(self) -> None:
        for rule in self.query():
            self._execute("rdma-clear-faults", id=rule["id"],
                          rule=rule["rule"])

    def __enter__(self) -> "Rules":
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def add(execute: Execute, rules: Mapping[str, Mapping[str, str]]) -> Rules:
    """To each of these devices its rule, or none to any."""
    added = []
    try:
        for device, rule in rules.items():
            added.append({"id": device}
                         | execute("rdma-inject", id=device, **rule))
    except LabError:
        Rules(execute, added).remove()
        raise
    return Rules(execute, added)
