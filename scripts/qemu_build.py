# SPDX-License-Identifier: GPL-2.0-or-later
"""The commands that QEMU's build ran, for making variants of its program."""

import json
import os
import shlex
import subprocess

PROGRAM = "qemu-system-x86_64"


class QemuBuild:
    """Each command must run in the folder `objects`."""

    def __init__(self, objects: str) -> None:
        self.steps: list[dict[str, str]] = json.loads(subprocess.check_output(
            ["ninja", "-C", objects, "-t", "compdb", "-x"]))

    def compilations(self) -> dict[str, tuple[list[str], str]]:
        """By source file: its compiler and options, and its object."""
        return {os.path.normpath(step["file"]):
                (shlex.split(step["command"].split(" -MD ")[0]),
                 step["output"])
                for step in self.steps if step["file"].endswith(".c")}

    def link(self, output: str, added: list[str],
             left_out: set[str]) -> list[str]:
        linker, *inputs = shlex.split(next(
            step["command"] for step in self.steps
            if step["output"] == PROGRAM))
        return [linker, *added,
                *(each for each in inputs if each not in left_out),
                "-o", output]
