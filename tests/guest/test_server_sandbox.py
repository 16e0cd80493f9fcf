# SPDX-License-Identifier: GPL-2.0-or-later
"""What pvrdma-server's sandbox allows, in a process that enters it."""

import contextlib
import ctypes
import errno
import fcntl
import ipaddress
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pvrdma_lab.errors import LabError
from pvrdma_lab.files import TOP
from pvrdma_lab.monitor import Monitor
from pvrdma_lab.processes import connect
from served import running_server
from taps import ip

SOURCES = ["contrib/pvrdma-server/sandbox.c", "contrib/pvrdma-server/log.c",
           "tests/sandbox/library.c"]
MAC = "02:00:00:00:00:02"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    made = tmp_path_factory.mktemp("sandbox") / "sandbox.so"
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "glib-2.0", "libseccomp",
         "libibverbs"], text=True).split()
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-I.", "-o",
                    made, *SOURCES, *flags], cwd=TOP, check=True)
    return made


@pytest.fixture
def run(library, tmp_path):
    """Runs a function of this file in a process of its own, in tmp_path."""
    def run(function, *arguments, unshare=()):
        subprocess.run(
            ["unshare", *unshare, sys.executable, __file__, library,
             function.__name__, *arguments], cwd=tmp_path, check=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            timeout=60)
    return run


def try_to_change_files(sandbox, *settings):
    if "no Landlock" in settings:
        sandbox.hide_landlock(errno.ENOSYS)
    sandbox.enter(b"own", "adapter" in settings)
    sandbox.finish()
    for path in ("other", "own/other"):
        attempts = [
            *(lambda flags=access | more: os.write(os.open(path, flags), b"!")
              for access in range(os.O_ACCMODE + 1)
              for more in (0, os.O_TRUNC, os.O_APPEND)),
            *(lambda access=access: os.open(f"{path}.new", access | os.O_CREAT)
              for access in range(os.O_ACCMODE + 1)),
            lambda: os.truncate(path, 0), lambda: os.chmod(path, 0o777),
            lambda: os.utime(path), lambda: os.rename(path, f"{path}.new"),
            lambda: os.link(path, f"{path}.new"),
            lambda: os.symlink(path, f"{path}.new"),
            lambda: os.setxattr(path, "user.note", b"!")]
        for attempt in attempts:
            with contextlib.suppress(OSError):
                attempt()
    assert os.listdir("own") == ["other"]
    if "no Landlock" not in settings:
        with pytest.raises(PermissionError):
            os.unlink("other")
    if settings != ("no Landlock", "adapter"):
        with pytest.raises(OSError):
            os.open("other", os.O_RDONLY)
    with pytest.raises(OSError):
        fcntl.fcntl(2, fcntl.F_SETOWN, os.getpid())


@pytest.mark.parametrize("adapter", ["no adapter", "adapter"])
@pytest.mark.parametrize("landlock", ["Landlock", "no Landlock"])
def test_it_changes_no_file(run, tmp_path, landlock, adapter):
    def files():
        return {path: (path.read_text(), path.stat().st_ctime_ns)
                for path in tmp_path.rglob("*") if path.is_file()}

    (tmp_path / "own").mkdir()
    for name in ("other", "own/other"):
        (tmp_path / name).write_text("the user's")
    before = files()
    run(try_to_change_files, landlock, adapter)
    assert files() == before


def read_proc_after_its_cache_shrinks(sandbox):
    """Remounting does to this namespace's /proc what a lack of memory does."""
    with subprocess.Popen(["sh", "-c", "read x; mount -o remount /proc"],
                          stdin=subprocess.PIPE) as remount:
        sandbox.enter(b"own", True)
        remount.stdin.close()
    assert remount.returncode == 0
    for path in ("/proc/self/maps", "/proc/sys/vm/max_map_count"):
        assert Path(path).read_bytes()


def test_adapters_rules_for_proc_last(run):
    run(read_proc_after_its_cache_shrinks,
        unshare=["--map-root-user", "--pid", "--fork", "--mount-proc"])


def resolve_a_peer(sandbox, own, peer):
    """The peer is the far end of a cable, in a namespace of its own."""
    def add_address(address):
        return (f"address add {address}/24 dev" if "." in address else
                f"address add {address}/64 nodad dev")

    def gid(address):
        return ipaddress.IPv6Address("::ffff:" * ("." in address) + address
                                     ).packed

    with subprocess.Popen(
            ["unshare", "--net", "sh", "-ec",
             f"ip link add far address {MAC} up type veth peer near netns "
             f"{os.getpid()}; ip {add_address(peer)} far; echo; exec cat"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE) as far:
        far.stdout.readline()
        ip("link set near up")
        ip(f"{add_address(own)} near")
        mac = ctypes.create_string_buffer(6)
        sandbox.enter(b"own", True)
        assert sandbox.resolve_mac(gid(own), gid(peer), mac) == 0
        assert mac.raw.hex(":") == MAC


@pytest.mark.parametrize("prefix", ["192.0.2.", "2001:db8::"])
def test_provider_can_resolve_a_mac(run, prefix):
    run(resolve_a_peer, f"{prefix}1", f"{prefix}2",
        unshare=["--map-root-user", "--net"])


@pytest.mark.parametrize("error", ["ENOSYS", "EOPNOTSUPP", "EPERM"])
def test_server_runs_without_landlock(library, tmp_path, plain_server, error):
    hide = ctypes.CDLL(library).hide_landlock
    with subprocess.Popen(
            [plain_server, "--dir", tmp_path], stderr=subprocess.PIPE,
            text=True, preexec_fn=lambda: hide(getattr(errno, error))
            ) as server:
        try:
            assert "this kernel has no Landlock" in server.stderr.readline()
            assert "listening in" in server.stderr.readline()
            monitor = Monitor(connect(tmp_path / "qmp"))
            monitor.execute("device_add", id="a", mac=MAC,
                            fabric=str(tmp_path / "fabric"))
            assert MAC in (tmp_path / "a.args").read_text()
            # The test's own filter, and the server's.
            assert filters(server.pid) == filters(os.getpid()) + 2
        finally:
            server.terminate()
    assert server.returncode == 0
    assert [path.name for path in tmp_path.iterdir()] == ["fabric"]


def filters(pid):
    return int(re.search(r"Seccomp_filters:\s*(\d+)",
                         Path(f"/proc/{pid}/status").read_text())[1])


@pytest.fixture(scope="module")
def plain_server():
    """An instrumented build links no sandbox."""
    subprocess.run(["make", "-C", TOP, "server", "FLAVOUR="], check=True)
    return TOP / "build/bin/pvrdma-server"


def test_server_is_confined(tmp_path, monkeypatch, plain_server):
    monkeypatch.setattr("pvrdma_lab.server.SERVER", plain_server)
    with running_server("--vm", f"a,mac={MAC}") as server:
        for task in Path(f"/proc/{server.process.pid}/task").iterdir():
            assert filters(task.name) == filters(os.getpid()) + 1
        with pytest.raises(LabError, match="Permission denied.*its folder"):
            server.add("b", bytes([2] * 6), fabric=str(tmp_path))
        server.add("b", bytes([2] * 6), fabric="inside")


if __name__ == "__main__":
    globals()[sys.argv[2]](ctypes.CDLL(sys.argv[1]), *sys.argv[3:])
