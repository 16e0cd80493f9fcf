# SPDX-License-Identifier: GPL-2.0-or-later
"""The package as pip installs it, its pytest plugin, and the example."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from lab_user import LAB, new_user
from pip_user import copy_example, install, run_pytest, start_pytest
from programs import eventually, version

SHARED = """
import pytest
from pvrdma_lab import Lab

@pytest.fixture(scope="module")
def node():
    with Lab(1, host_root=True, memory=512) as lab:
        yield lab.nodes[0]

def test_old(node):
    node.run("echo rdma_rxe: old trouble >/dev/kmsg")

def test_new(node):
    assert not node.run("echo rdma_rxe: new trouble | tee /dev/kmsg; false"
                        ).returncode

def test_oops(node):
    node.run("echo 'Oops: 0002 [#1] SMP' >/dev/kmsg")

def test_after_the_oops(node):
    node.run("true", check=True)
"""
PARALLEL = """
def test_meets(rdma_lab, worker_id):
    rdma_lab(1, host_root=True, memory=512).nodes[0].run(
        f"touch {worker_id}; until ls | grep -c ^gw | grep 2; do sleep 0.1; "
        f"done; echo {worker_id} has met the other >/dev/kmsg", timeout=300)
    assert False
"""
HANGING = """
def test_hangs(rdma_lab):
    rdma_lab(1, host_root=True, memory=512).nodes[0].run(
        "touch started; sleep 999")
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return install(tmp_path_factory.mktemp("pip"))


@pytest.fixture
def user():
    with new_user() as each:
        yield each


def test_the_package_has_types_and_the_one_version(site):
    assert (site / "pvrdma_lab/py.typed").exists()
    assert (site / f"pvrdma_lab-{version()}.dist-info").exists()


def test_the_example_finds_its_bug(site, user):
    copy_example(user)
    shown = run_pytest(user, site, "--junitxml=report.xml",
                       path=f"{LAB.parent}:{os.defpath}")
    assert "1 failed, 1 passed" in shown, shown
    for report in (shown, (user.work / "report.xml").read_text()):
        assert re.search(r"node1 refused it: rkey 0x\w+ is stale", report)
        assert "exited with 1\n  gave up at record 100" in report
        assert "kernel log of node2" in report


@pytest.mark.extended
def test_the_example_passes_without_its_bug(site, user):
    copy_example(user)
    source = user.work / "journal.c"
    source.write_text(source.read_text().replace("if (!place.rkey) {", "{"))
    assert " 2 passed" in run_pytest(user, site)


def test_each_test_of_a_shared_lab_gets_its_own_report(site, user):
    """pvrdma-lab is not on PATH here, so it comes from pip's checkout."""
    (user.work / "test_shared.py").write_text(SHARED)
    shown = run_pytest(user, site, "--tb=short")
    assert "2 failed, 2 passed, 1 error" in shown, shown
    assert "] rdma_rxe: new trouble" in shown and "old trouble" not in shown
    assert re.search("FAILED .*test_oops - .*LabError", shown)


def test_labs_run_side_by_side_under_xdist(site, user):
    (user.work / "test_parallel.py").write_text(PARALLEL)
    shown = run_pytest(user, site, "-n", "2", "--dist", "each", "--tb=short")
    assert " 2 failed" in shown, shown
    for worker in ("gw0", "gw1"):
        assert f"] {worker} has met the other" in shown, shown


def test_a_killed_pytest_leaves_no_vm(site, user):
    (user.work / "test_hanging.py").write_text(HANGING)
    with start_pytest(user, site) as running:
        try:
            eventually((user.work / "started").exists)
        finally:
            running.kill()
    user.expect_nothing_left()


@pytest.mark.parametrize("command, cause", [
    (None, "pvrdma-lab is not on PATH"),
    ("#!/bin/sh\nexit 2", "see that it is of this package's release")])
def test_without_its_programs(site, tmp_path, command, cause):
    shutil.copytree(site / "pvrdma_lab", tmp_path / "pvrdma_lab")
    if command:
        (tmp_path / "pvrdma-lab").write_text(command)
        (tmp_path / "pvrdma-lab").chmod(0o755)
    assert cause in subprocess.run(
        [sys.executable, "-c", "import pvrdma_lab; pvrdma_lab.Lab()"],
        cwd=tmp_path, env={"PATH": str(tmp_path)}, text=True,
        capture_output=True).stderr
