# SPDX-License-Identifier: GPL-2.0-or-later
"""The bundle, and the steps that CI services run with it."""

import os
import re
import shutil
import subprocess

import pytest
import yaml
from lab_user import new_user
from pip_user import copy_example, install, run_pytest
from programs import version
from pvrdma_lab.files import BUILD, TOP, cached_folder

slow = pytest.mark.slow
# As a user of its own, with no network, in a root that cannot be written.
IN_BARE_ROOT = """
    mount --bind "$0" "$0"; mount -o remount,bind,ro "$0"
    mount --rbind /proc "$0/proc"; mount -t tmpfs tmp "$0/tmp"
    mount --bind /dev/null "$0/dev/null"
    exec unshare --map-user=1000 --map-group=1000 --root="$0" "$@"
"""


@pytest.fixture(scope="module")
def bundle():
    subprocess.run([TOP / "scripts/build-bundle.sh"], check=True,
                   env={"XZ_OPT": "-0 -T0"} | dict(os.environ))
    archive = BUILD / f"pvrdma-{version()}-x86_64.tar.xz"
    assert archive.stat().st_size < 150_000_000
    return archive


def test_demo_in_a_bare_root(bundle, tmp_path):
    for name in ("bin", "dev", "proc", "tmp", "a b:c"):
        (tmp_path / name).mkdir()
    (tmp_path / "dev/null").touch()
    shutil.copy("/bin/busybox", tmp_path / "bin/sh")
    subprocess.run(["tar", "-xf", bundle, "-C", tmp_path / "a b:c"],
                   check=True)
    top, = (tmp_path / "a b:c").iterdir()
    assert "python3" in (top / "licences/host/sources").read_text()
    assert (top / "licences/guest/perftest/copyright").exists()
    assert (top / "SOURCES").exists()
    programs = f"/{top.relative_to(tmp_path)}/bin"
    shown = subprocess.check_output(
        ["unshare", "--map-root-user", "--mount", "--net", "sh", "-ec",
         IN_BARE_ROOT, tmp_path, "/bin/sh", "-ec",
         '"$0/rdmacm-mux" --help; "$0/pvrdma-server" --help; '
         '"$0/pvrdma-check" --help; "$0/pvrdma-lab" demo', programs],
        text=True, timeout=900,
        env={"PATH": os.defpath})
    assert "PORT_ACTIVE" in shown and "better by" in shown


def run_action(user, temporary, **inputs):
    """Its shell steps, as a runner gives them their variables."""
    action = yaml.safe_load((TOP / "action.yml").read_text())
    inputs = {name: inputs.get(name, each["default"])
              for name, each in action["inputs"].items()}
    known = {f"inputs.{name}": value for name, value in inputs.items()}
    known["runner.temp"] = str(temporary)
    paths = temporary / "paths"
    paths.touch()
    for step in action["runs"]["steps"]:
        if "run" not in step or (step.get("if") == "inputs.script != ''"
                                 and not inputs["script"]):
            continue
        assert "${{" not in step["run"]
        variables = {
            name: re.sub(r"\$\{\{ (\S+).*?}}",
                         lambda found: known.get(found[1], ""), value)
            for name, value in step["env"].items()}
        done = subprocess.run(
            ["bash", "-ec", step["run"]], cwd=user.work, timeout=900,
            env=os.environ | user.variables | variables | {
                "GITHUB_ACTION_PATH": str(TOP), "GITHUB_PATH": str(paths),
                "GITHUB_OUTPUT": str(temporary / "outputs"),
                "RUNNER_TEMP": str(temporary),
                "PATH": ":".join([*paths.read_text().split(), os.defpath])})
        if done.returncode:
            return done.returncode
    return 0


@pytest.mark.extended
def test_action(bundle, tmp_path):
    with new_user() as user:
        user.variables["PVRDMA_CACHE"] = str(tmp_path / "cache")
        script = user.work / "a $(touch hit).sh"
        script.write_text(f"#!/bin/sh\n{TOP}/docs/examples/rping.sh && exit 7")
        script.chmod(0o755)
        assert run_action(user, tmp_path, nodes="2; touch hit",
                          bundle=str(bundle)) == 2
        assert run_action(user, tmp_path, bundle=str(bundle),
                          script=script.name, options="--memory\n512\n") == 7
        assert not (user.work / "hit").exists()
    logs = tmp_path / "pvrdma-logs"
    assert {"guest1.log", "why.txt"} < {each.name for each in logs.iterdir()}
    assert "RC Send Only" in subprocess.check_output(
        ["tshark", "-r", logs / "switch.pcap"], text=True)


@pytest.mark.extended
def test_the_example_workflow(bundle, tmp_path):
    """The action provides the bundle, and pip's package finds it on PATH."""
    steps = yaml.safe_load((TOP / "docs/examples/github-pytest.yml"
                            ).read_text())["jobs"]["test"]["steps"]
    inputs, = (step["with"] for step in steps if "with" in step)
    with new_user() as user:
        assert run_action(user, tmp_path, bundle=str(bundle), **{
            name: str(value) for name, value in inputs.items()}) == 0
        user.expect_nothing_left()
        copy_example(user)
        site = install(tmp_path)
        (tmp_path / "a checkout/build/bin").unlink()
        shown = run_pytest(user, site, path=":".join(
            [*(tmp_path / "paths").read_text().split(), os.defpath]))
    assert "1 failed, 1 passed" in shown and "is stale" in shown, shown


@slow
def test_release_workflow():
    actionlint = cached_folder("tests/fetch-conda.sh", "actionlint")
    subprocess.run([actionlint / "bin/actionlint"], cwd=TOP, check=True)
    assert "script" in yaml.safe_load(
        (TOP / "docs/examples/gitlab-ci.yml").read_text())["rdma"]
    subprocess.run([TOP / "scripts/build-assets.sh"], check=True)
    assert subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"],
                                   cwd=BUILD / "assets").count(b"OK") == 3
