#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""relink-qemu.py OBJECTS FOLDER FLAG...: makes FOLDER/qemu-system-x86_64.

It is the QEMU that was built in OBJECTS, with only our files compiled again,
with those flags. That takes a minute where a new build would take ten.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
PROGRAM = "qemu-system-x86_64"
OUR_SOURCE = re.compile(r"/source/(hw/(?:rdma|net/pvrdma)/.*\.c)$")
OUR_LIBRARY = "hw/net/pvrdma/libpvrdma.a"


def main(objects: str, folder: str, *flags: str) -> None:
    def run(command: list[str]) -> None:
        subprocess.run([*command, *flags, "-fno-lto"], cwd=objects, check=True)

    steps = json.loads(subprocess.check_output(
        ["ninja", "-C", objects, "-t", "compdb", "-x"]))
    compilations, replaced, ours = [], {OUR_LIBRARY}, []
    for step in steps:
        if match := OUR_SOURCE.search(os.path.normpath(step["file"])):
            source = TOP / match[1]
            compiler, *options = shlex.split(step["command"].split(" -MD ")[0])
            ours.append(f"{folder}/{source.stem}.o")
            replaced.add(step["output"])
            compilations.append([compiler, "-iquote", str(TOP), *options,
                                 "-c", str(source), "-o", ours[-1]])
    os.makedirs(folder, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(run, compilations))

    linker, *inputs = shlex.split(
        next(step["command"] for step in steps if step["output"] == PROGRAM))
    run([linker, *ours, *(each for each in inputs if each not in replaced),
         "-o", f"{folder}/{PROGRAM}"])


if __name__ == "__main__":
    main(*sys.argv[1:])
