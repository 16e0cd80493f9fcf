#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""check-layout.py TOP: holds the code to the table in docs/architecture.md.

It fails on an include that the table does not allow, on a circle between
folders or between files, on C code outside the table, and on a counter that
steers behaviour.
"""

import graphlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROW = re.compile(r"^\| `(\S+/)` \|.*\|(.*)\|$", re.M)
INCLUDE = re.compile(r'^\s*#\s*include\s*(["<])([^">]+)', re.M)
SHARED = {"hw/rdma/util/", "hw/rdma/address/"}
# A function that other files can call, and the body of any function.
DEFINITION = re.compile(r"^(?!static)\w[^;{}()=#]*?\b(\w+)\([^;{}]*\n\{", re.M)
BODY = re.compile(r"^\{$.*?^\}$", re.M | re.S)
NAME = re.compile(r"(?<![.>\w])\w+")
COMMENT = re.compile(r"/\*.*?\*/", re.S)
# QEMU's build wants one trace header for all the folders of hw/rdma.
TRACE = "hw/rdma/trace.h"
COUNTER_READ = re.compile(r"(?:->|\.)stats\b(?!\[[^\]]*\]\s*\+[+=])")
# These only report counters: to the monitor, and in the guest's port query.
REPORTERS = ("hw/rdma/core/rdma_stats.c", "hw/net/pvrdma/pvrdma_commands.c")


def read_table(top: Path) -> dict[str, list[str]]:
    """For each folder, the folders and headers that it may include."""
    text = (top / "docs/architecture.md").read_text()
    return {folder: re.findall(r"`([^`]+)`|\b(?=QEMU\b)", allowed)
            for folder, allowed in ROW.findall(text)}


def folder_of(path: str) -> str:
    return os.path.dirname(path) + "/"


def includes(top: Path, path: str) -> Iterator[str]:
    """Our own headers by their paths, and each of QEMU's as ""."""
    for quote, name in INCLUDE.findall((top / path).read_text()):
        found = [each for each in (os.path.normpath(folder_of(path) + name),
                                   name) if (top / each).is_file()]
        if found or quote == '"':
            yield found[0] if found else ""


def circle(kind: str, uses: dict[str, set[str]]) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter(
            {user: used - {user} for user, used in uses.items()}).prepare()
    except graphlib.CycleError as error:
        yield f"a circle of {kind}: " + " <- ".join(error.args[1])


def uses_of_files(top: Path, paths: list[str]) -> dict[str, set[str]]:
    """By includes and by calls. A source file and its header count as one."""
    def unit(path: str) -> str:
        return os.path.splitext(path)[0]

    code = {path: COMMENT.sub("", (top / path).read_text()) for path in paths}
    homes = {name: path for path in paths
             for name in DEFINITION.findall(code[path])}
    uses: dict[str, set[str]] = {unit(path): set() for path in paths}
    for path in paths:
        names = NAME.findall("".join(BODY.findall(code[path])))
        called = [homes[name] for name in names if name in homes]
        # A name of a program's is another thing outside that program.
        uses[unit(path)] |= {unit(each) for each in (
            *includes(top, path), *(each for each in called if each.startswith(
                ("hw/", folder_of(path)))))}
    return uses


def faults(top: Path) -> Iterator[str]:
    table = read_table(top)
    uses: dict[str, set[str]] = {folder: set() for folder in table}
    paths = sorted(str(file.relative_to(top)) for folder in ("hw", "contrib")
                   for file in top.glob(f"{folder}/**/*.[ch]")
                   if file.name != "trace.h")
    for path in paths:
        folder = folder_of(path)
        if folder not in table:
            yield f"{path}: its folder is not in the table"
            continue
        for header in includes(top, path):
            if folder_of(header) == folder or (
                    header == TRACE and path.startswith("hw/rdma/")):
                continue
            uses[folder].add(folder_of(header))
            if not {header, folder_of(header)} & {*table[folder], *SHARED}:
                yield f"{path}: may not include {header or 'QEMU'}"
        if path not in REPORTERS and COUNTER_READ.search(
                (top / path).read_text()):
            yield f"{path}: reads a counter"
    yield from circle("folders", uses)
    yield from circle("files", uses_of_files(top, paths))


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or None)
