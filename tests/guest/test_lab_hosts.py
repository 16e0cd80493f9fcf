# SPDX-License-Identifier: GPL-2.0-or-later
"""The lab's file server is confined, with whatever the host offers."""

import ctypes
import errno
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from instruments import FLAVOUR, SETTINGS
from lab_user import new_user
from pvrdma_lab import file_server

LANDLOCK = ["landlock_create_ruleset"]
PR_CAPBSET_DROP, CAP_SYS_ADMIN, CAP_MKNOD = 24, 21, 27


@pytest.fixture
def user():
    with new_user() as each:
        yield each


def host_without(calls=(), capabilities=()):
    """A preexec_fn. A user who is not root has no capabilities to lose."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    allow, fail = 0x7fff0000, 0x50000 | errno.ENOSYS

    def enter():
        for each in () if os.getuid() else capabilities:
            assert not ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, each, 0, 0, 0)
        rules = ctypes.c_void_p(seccomp.seccomp_init(allow))
        for name in calls:
            number = seccomp.seccomp_syscall_resolve_name(name.encode())
            assert not seccomp.seccomp_rule_add(rules, fail, number, 0)
        assert not seccomp.seccomp_load(rules)

    return enter


def up(user, host):
    """Returns what it has said."""
    starting = user.start("up -n 1 --memory 512", preexec_fn=host)
    errors = starting.communicate(timeout=900)[1].decode()
    assert starting.returncode == 0, errors
    user("run 1 'mkdir a b; echo data >a/x; ln a/x b/y; rm a/x'")
    assert (user.work / "b/y").read_text() == "data\n"
    return errors


def file_servers_roots(user):
    return [Path(f"/proc/{pid}/root") for pid in user.processes()
            if b"virtiofsd" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def test_in_a_container_a_folder_that_leaves_the_share_is_out_of_reach(user):
    assert "Landlock" not in up(user, host_without(
        ["unshare"], [CAP_SYS_ADMIN, CAP_MKNOD]))
    outside = user.work.parent / "outside"
    with user.start("run 1 'cd b; echo; read; cat y; touch new'") as running:
        running.stdout.readline()
        (user.work / "b").rename(outside)
        output, errors = running.communicate(b"\n")
    assert not output and errors.count(b"Permission denied") == 2
    assert os.listdir(outside) == ["y"]
    assert "Permission denied" in user.attempt("run 1 mknod null c 1 3")[2]


@pytest.mark.parametrize("tag, command, is_allowed", [
    ("work", "cat share/file", True),
    ("work", "echo x >share/file", True),
    ("work", "cat outside", False),
    ("work", "cat share/../outside", False),
    ("work", "echo x >>outside", False),
    ("work", "rm outside", False),
    ("work", "mv outside share/", False),
    ("work", "ln outside share/", False),
    ("work", "mkdir new", False),
    ("root", "cat share/file", True),
    ("root", "cat outside", False),
    ("root", "echo x >share/file", False),
])
def test_what_a_program_in_its_place_reaches(tmp_path, monkeypatch, tag,
                                             command, is_allowed):
    home, share = tmp_path / "home", tmp_path / "share"
    home.mkdir()
    share.mkdir()
    for file in (share / "file", tmp_path / "outside"):
        file.write_text("data")
    shutil.copy("/bin/busybox", home)
    monkeypatch.setattr(file_server, "home", lambda: home)
    monkeypatch.setattr(file_server, "program",
                        lambda: [home / "busybox", "sh", "-c", command])
    process, connection = file_server.serve(tag, share, tmp_path / "log")
    with connection:
        assert (process.wait(60) == 0) == is_allowed
    assert (tmp_path / "outside").read_text() == "data"


def test_without_landlock_it_sees_only_the_share(user):
    said = up(user, host_without(LANDLOCK))
    assert f"{user.work} is confined by namespaces" in said
    # An instrumented build's server has no sandbox to speak of.
    assert FLAVOUR in SETTINGS or (
        "pvrdma-server: this kernel has no Landlock" in said)
    assert any(root.samefile(user.work) for root in file_servers_roots(user))
    user("migrate 1")
    assert user("run 1 cat b/y") == "data\n"


@pytest.mark.extended
def test_without_landlock_or_namespaces(user):
    said = up(user, host_without([*LANDLOCK, "unshare"], [CAP_MKNOD]))
    assert ("seccomp alone" if os.getuid() else "by chroot") in said
    root, = file_servers_roots(user)
    assert os.getuid() or root.samefile(user.work)


def test_a_sanitizers_settings_leave_the_server_confined(user):
    user.variables["GCOV_PREFIX"] = os.environ.get("GCOV_PREFIX", "x")
    user("up -n 1 --memory 512")
    assert "--no-sandbox" not in subprocess.check_output(
        ["cat", *(f"/proc/{pid}/cmdline" for pid in user.processes())],
        text=True)
