#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""link-with-qemu.py OBJECTS PROGRAM SOURCE OBJECT...: links the benchmark.

PROGRAM is the QEMU that was built in OBJECTS, with another main. SOURCE is
compiled as the device's glue is.
"""

import os
import subprocess
import sys

from qemu_build import QemuBuild


def main(objects: str, *paths: str) -> None:
    program, source, *added = [os.path.abspath(path) for path in paths]
    build = QemuBuild(objects)
    found = build.compilations()
    compiler, _ = found["../source/hw/net/pvrdma/qemu/pvrdma_pci.c"]
    _, qemus_main = found["../source/system/main.c"]
    for command in ([*compiler, "-c", source, "-o", f"{program}.o"],
                    build.link(program, [f"{program}.o", *added],
                               {qemus_main})):
        subprocess.run(command, cwd=objects, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
