# SPDX-License-Identifier: GPL-2.0-or-later
"""Tests of journal.c. The second fails, because it finds the program's bug."""

import subprocess
from pathlib import Path

import pytest

ALL_RIGHT = "200 of 200 records are right\n"


@pytest.fixture
def lab(rdma_lab, tmp_path):
    """Two nodes with this host's libraries. The first runs the server."""
    subprocess.run(["cc", Path(__file__).with_name("journal.c"), "-o",
                    tmp_path / "journal", "-lrdmacm", "-libverbs"], check=True)
    lab = rdma_lab(nodes=2, host_root=True, share=tmp_path, memory=512)
    lab.nodes[0].serve("./journal", port=7471)
    return lab


def test_records_arrive(lab):
    assert lab.nodes[1].run("./journal node1", timeout=60).stdout == ALL_RIGHT


def test_client_goes_on_after_a_lost_connection(lab):
    client = lab.nodes[1]
    rule = client.fault("completion-error", status="retry-exc-err",
                        opcode="write", after=100, count=1)
    assert client.run("./journal node1", timeout=60).stdout == ALL_RIGHT
    assert rule.hits == 1
