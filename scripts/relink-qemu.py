#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""relink-qemu.py OBJECTS FOLDER FLAG...: makes FOLDER/qemu-system-x86_64.

It is the QEMU that was built in OBJECTS, with only our files compiled again,
with those flags. That takes a minute where a new build would take ten.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from qemu_build import PROGRAM, QemuBuild

TOP = Path(__file__).resolve().parents[1]
OUR_SOURCE = re.compile(r"/source/(hw/(?:rdma|net/pvrdma)/.*\.c)$")
OUR_LIBRARY = "hw/net/pvrdma/libpvrdma.a"


def main(objects: str, folder: str, *flags: str) -> None:
    def run(command: list[str]) -> None:
        subprocess.run([*command, *flags, "-fno-lto"], cwd=objects, check=True)

    build = QemuBuild(objects)
    compilations, replaced, ours = [], {OUR_LIBRARY}, []
    for file, ((compiler, *options), output) in build.compilations().items():
        if match := OUR_SOURCE.search(file):
            source = TOP / match[1]
            ours.append(f"{folder}/{source.stem}.o")
            replaced.add(output)
            compilations.append([compiler, "-iquote", str(TOP), *options,
                                 "-c", str(source), "-o", ours[-1]])
    os.makedirs(folder, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(run, compilations))
    run(build.link(f"{folder}/{PROGRAM}", ours, replaced))


if __name__ == "__main__":
    main(*sys.argv[1:])
