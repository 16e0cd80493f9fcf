# SPDX-License-Identifier: GPL-2.0-or-later
"""All that a lab knows of a test that has failed."""

import re
from collections.abc import Iterable

from .node import Node
from .process import Process
from .script import as_line

LOG_LINES = 200
COMMANDS = 20


def describe(process: Process) -> str:
    status = process.poll()
    outcome = ("is running" if status is None else
               "was lost with its node" if process.is_lost else
               f"exited with {status}")
    # A guest must not steer the user's terminal.
    output = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", process.tail)
    return "".join([
        f"{process.node_name}: '{as_line(process.args)}' {outcome}\n",
        *(f"  {line}\n" for line in output.splitlines() if status != 0)])


def sections(why: str, processes: list[Process], nodes: Iterable[Node],
             since: float) -> dict[str, str]:
    found = {"why": why,
             "commands": "".join(map(describe, processes[-COMMANDS:]))}
    for node in nodes:
        lines = node.kernel_log(since).splitlines(keepends=True)
        found[f"kernel log of {node}"] = "".join(
            lines[-LOG_LINES:]) or "(no messages)\n"
    return {title: text for title, text in found.items() if text}
