# SPDX-License-Identifier: GPL-2.0-or-later
"""A node's files while the host changes them, and through a migration."""

import contextlib
import os
import shutil
import subprocess

import pytest
from pvrdma_lab import LabError

# It says its version, waits for a line, and only then touches its far pages.
PROGRAM = r"""
#include <stdio.h>
const char far[8 << 20] = { 1, [6 << 20] = VERSION };
int main(void)
{
    printf("%d\n", VERSION);
    fflush(stdout);
    if (getchar() != EOF) printf("%d\n", ((volatile char *)far)[6 << 20]);
}
"""


@pytest.fixture(scope="module")
def lab(user):
    with user.lab(host_root=True) as each:
        yield each


def output(lab, command, node=1):
    return lab.node(node).run(command, check=True, timeout=120).stdout


@pytest.fixture(params=["root", "work"])
def folder(user, request):
    top = user.work if request.param == "work" else user.work.parent
    made = top / request.node.originalname
    made.mkdir()
    return made


def build(program, version):
    program.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", f"-DVERSION={version}", "-o", program, "-xc", "-"],
                   input=PROGRAM, text=True, check=True)


@contextlib.contextmanager
def running(lab, command, first_line, last_line):
    with lab.node(1).start(command) as process:
        assert process.stdout.readline() == f"{first_line}\n"
        yield
        assert process.communicate("\n") == (f"{last_line}\n", "")


def test_a_command_sees_what_was_rebuilt(lab, folder):
    program = folder / "program"
    assert lab.node(1).run(program).returncode == 127
    for version, (node, way) in enumerate([(1, ""), (1, ""),
                                           (2, "ssh node1")]):
        build(program, version)
        assert output(lab, f"{way} {program}", node) == f"{version}\n"
    program.unlink()
    assert output(lab, f"ls {folder}") == ""


def test_also_while_the_old_program_runs(lab, folder):
    program = folder / "program"
    build(program, 1)
    with running(lab, program, 1, 1):
        build(program, 2)
        with running(lab, program, 2, 2):
            build(program, 3)
            assert output(lab, program) == "3\n"


def test_also_after_its_folder_was_made_anew(lab, folder):
    program = folder / "build/bin/program"
    build(program, 1)
    with running(lab, f"cd {program.parent}; ./program", 1, 1):
        for version in (2, 3):
            shutil.rmtree(folder / "build")
            build(program, version)
            assert output(lab, f"{program}; ls -A {folder}") == (
                f"{version}\nbuild\n")


def test_an_open_file_and_folder_are_read_again(lab, folder):
    (folder / "a").write_text("old\n")
    with running(lab, f"cd {folder}; exec 3<a; ls >/dev/null; cat a; read; "
                      "cat a", "old", "newer"):
        (folder / "a").write_text("newer\n")
        (folder / "b").touch()
        assert output(lab, f"cd {folder}; cat a; ls") == "newer\na\nb\n"


def test_what_the_node_has_written_stands(lab, user):
    folder = user.work.parent / "changed"
    build(folder / "program", 1)
    (folder / "a").write_text("host\n")
    with running(lab, f"cd {folder}; echo node >a; echo own >b; ./program 3<a",
                 1, 1):
        shutil.rmtree(folder)
        build(folder / "program", 2)
        (folder / "a").write_text("host\n")
        assert output(lab, f"cd {folder}; ./program; cat a b") == (
            "2\nnode\nown\n")


def test_the_hosts_processes_stay_hidden(lab):
    assert "Permission denied" in lab.node(1).run(
        f"cat /.lab/mnt/lower/proc/{os.getpid()}/environ").stderr


def test_migration_after_a_rebuild(lab, folder):
    ended, going_on = folder / "ended", folder / "going-on"
    for program in (ended, going_on):
        build(program, 1)
    with running(lab, going_on, 1, 1):
        output(lab, ended)
        for program in (ended, going_on):
            build(program, 2)
        lab.node(1).migrate()
        assert output(lab, f"{ended}; {going_on}") == "2\n2\n"


def test_migration_loses_no_open_file(lab, user):
    with running(lab, "echo data >scratch; exec 3<scratch; rm scratch; echo; "
                      "read; cat <&3", "", "data"):
        with pytest.raises(LabError, match=f"would lose {user.work}/scratch"):
            lab.node(1).migrate()
        assert lab.status()["nodes"][0]["state"] == "running"
    with running(lab, "echo data >/tmp/own; exec 3</tmp/own; rm /tmp/own; "
                      "echo; read; cat <&3", "", "data"):
        lab.node(1).migrate()
