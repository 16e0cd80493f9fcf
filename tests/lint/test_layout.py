# SPDX-License-Identifier: GPL-2.0-or-later
"""The layout check, on copies of the source with one mistake each."""

import shutil
import subprocess

import pytest
from pvrdma_lab.files import TOP

GLUE = "hw/net/pvrdma/qemu/pvrdma_pci.c"


@pytest.fixture
def copy(tmp_path):
    for folder in ("hw", "contrib", "docs", "tests/unit"):
        shutil.copytree(TOP / folder, tmp_path / folder)
    return tmp_path


def check(top):
    result = subprocess.run([TOP / "scripts/check-layout.py", top], text=True,
                            capture_output=True)
    assert bool(result.returncode) == bool(result.stderr)
    return result.stderr


def add_line(file, line):
    with file.open("a") as source:
        print(line, file=source)


@pytest.mark.parametrize("path, line, fault", [
    ("hw/rdma/fabric/fabric.h", '#include "hw/rdma/soft/soft_state.h"',
     "may not include hw/rdma/soft/soft_state.h"),
    ("hw/rdma/address/rdma_gid.c", '#include "../core/rdma_qp.h"',
     "may not include hw/rdma/core/rdma_qp.h"),
    ("hw/rdma/roce/roce_wire.c", "#include <hw/rdma/core/rdma_qp.h>",
     "may not include hw/rdma/core/rdma_qp.h"),
    ("hw/rdma/core/rdma_qp.c", '#include "qemu/osdep.h"',
     "may not include QEMU"),
    (GLUE, '#include "hw/rdma/core/rdma_backend.h"', "may not include hw/"),
    (GLUE, "int busy = dev->stats[RDMA_STAT_tx_packets];", "reads a counter"),
    ("hw/rdma/stray.c", "", "its folder is not in the table"),
])
def test_mistake(copy, path, line, fault):
    assert check(copy) == ""
    add_line(copy / path, line)
    assert f"{path}: {fault}" in check(copy)


def test_circle_that_the_table_allows(copy):
    page = copy / "docs/architecture.md"
    page.write_text(page.read_text().replace(
        "MACs and routes | |", "MACs and routes | `hw/rdma/mux/` |"))
    add_line(copy / "hw/rdma/address/rdma_gid.c",
             '#include "hw/rdma/mux/host_port.h"')
    assert check(copy).startswith("a circle of folders")


@pytest.mark.parametrize("line", [
    '#include "rdma_work.h"',
    "void call(void)\n{\n    rdma_qp_take_recv(0);\n}"])
def test_circle_between_files(copy, line):
    add_line(copy / "hw/rdma/core/rdma_dma.c", line)
    assert check(copy).startswith("a circle of files")
