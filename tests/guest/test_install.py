# SPDX-License-Identifier: GPL-2.0-or-later
"""The installation, the package, and the patch for packagers."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from programs import version
from pvrdma_lab.files import BUILD, TOP, cached_folder

COMMANDS = ["bin/pvrdma-lab", "bin/qemu-pvrdma", "sbin/rdmacm-mux",
            "bin/pvrdma-server", "bin/pvrdma-check"]
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def output(*command, **more):
    return subprocess.run(command, check=True, text=True, timeout=1800,
                          stdout=subprocess.PIPE, **more).stdout


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*")
                  if not path.is_dir())


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    output(TOP / "scripts/install.sh", "install", stage, "/opt/rdma")
    yield stage / "opt/rdma"
    output(TOP / "scripts/install.sh", "uninstall", stage, "/opt/rdma")
    assert files_in(stage) == []


def test_every_name_is_ours(installed):
    assert [name for name in files_in(installed) if not name.startswith(
        ("lib/pvrdma/", "share/doc/pvrdma/"))] == sorted([
            *COMMANDS, "lib/systemd/system/rdmacm-mux@.service",
            "lib/systemd/system/rdmacm-mux-host.service",
            "share/man/man1/pvrdma-lab.1", "share/man/man1/qemu-pvrdma.1",
            "lib/systemd/system/pvrdma-server@.service",
            "share/man/man1/pvrdma-server.1", "share/man/man1/pvrdma-check.1",
            "share/man/man8/rdmacm-mux.8"])
    unit = installed / "lib/systemd/system/rdmacm-mux@.service"
    assert "ExecStart=/opt/rdma/sbin/rdmacm-mux -d" in unit.read_text()
    assert "ExecStart=/opt/rdma/bin/pvrdma-server --dir" in unit.with_name(
        "pvrdma-server@.service").read_text()


def test_daemon_is_ready_before_the_hosts_connection_manager_loads(installed):
    daemon, host = ((installed / f"lib/systemd/system/rdmacm-mux{name}.service"
                     ).read_text() for name in ("@", "-host"))
    assert "\nType=notify\n" in daemon
    assert re.search(r"^Before=.*\brdmacm-mux-host.service", daemon, re.M)
    assert "\nExecStart=modprobe --ignore-install ib_cm\n" in host


def test_qemu_is_fit_for_daily_use(installed, tmp_path):
    """The default devices need their firmware, and VNC its keymaps."""
    qemu = installed / "bin/qemu-pvrdma"
    assert "kvm" in output(qemu, "-accel", "help")
    assert "vhost-user-blk" in output(qemu, "-device", "help")
    assert "e1000" in output(
        qemu, "-S", "-sandbox", "on", "-vnc", f"unix:{tmp_path}/vnc",
        "-nic", "user,restrict=on", "-monitor", "stdio",
        input="info network\nquit\n")


def test_every_program_has_the_one_version(installed):
    for command in COMMANDS:
        first = output(installed / command, "--version").splitlines()[0]
        assert re.search(rf"[ (](pvrdma )?{re.escape(version())}\)?$", first)


def test_man_pages_have_every_option(installed):
    lab, mux = installed / COMMANDS[0], installed / COMMANDS[2]
    verbs = re.findall(r"^    (\w+) ", output(lab, "--help"), re.M)
    helps = {"pvrdma-lab": "".join(output(lab, each, "-h") for each in verbs),
             "rdmacm-mux": re.sub(r"-\w, --\S+", lambda both: both[0][:2],
                                  output(mux, "--help")),
             "pvrdma-server": output(installed / COMMANDS[3], "--help"),
             "pvrdma-check": output(installed / COMMANDS[4], "--help"),
             "qemu-pvrdma": ""}
    assert "migrate" in verbs
    for name, text in helps.items():
        shown = subprocess.run(
            ["man", "--warnings", "--nh", "-M", installed / "share/man", name],
            check=True, text=True, capture_output=True)
        assert shown.stderr == ""
        options = set(re.findall(r"(?<!\w)--?[a-z][\w-]*", text))
        assert [each for each in options - {"-h", "--help"}
                if each not in shown.stdout] == []


def test_patch_gives_the_tree_that_was_built(tmp_path):
    patch = Path(output(TOP / "scripts/write-patch.sh").strip())
    source = cached_folder("scripts/fetch-qemu.sh", "source")
    names = re.findall(r"^\+\+\+ b/(.*)", patch.read_text(), re.M)
    output("cp", "--parents", *(each for each in names
                                if (source / each).exists()), tmp_path,
           cwd=source)
    output("patch", "-p1", "--fuzz=0", "-i", patch, cwd=tmp_path)
    assert "hw/net/pvrdma/qemu/pvrdma_pci.c" in names
    built = (BUILD / "qemu-objects").resolve().parent / "source"
    for name in names:
        assert (tmp_path / name).read_text() == (built / name).read_text()


def test_unsupported_qemu(tmp_path):
    (tmp_path / "VERSION").write_text("9.2.4\n")
    (tmp_path / "configure").touch(0o755)
    refused = subprocess.run(
        [TOP / "scripts/build-qemu.sh"], text=True, capture_output=True,
        env=os.environ | {"QEMU_SRC": str(tmp_path)})
    assert refused.returncode == 1
    assert "QEMU 9.2 is not supported: use 11.1 or 10.0" in refused.stderr


@pytest.mark.slow
def test_demo_needs_neither_checkout_nor_root():
    """The user's cache starts empty, so this fetches the guest."""
    with tempfile.TemporaryDirectory(prefix="pvrdma-") as name:
        folder = Path(name)
        clone = folder / "clone"
        output("git", "clone", "-q", f"file://{TOP}", clone)
        output("make", "-C", clone, "install", "deb", f"PREFIX={folder}/local")
        output("dpkg-deb", "-x", *clone.glob("build/*.deb"), folder)
        shutil.rmtree(clone)
        folder.chmod(0o777)
        for prefix in ("local", "usr"):
            shown = output(
                *(NOBODY if os.getuid() == 0 else []),
                folder / prefix / "bin/pvrdma-lab", "demo", cwd=folder,
                env=os.environ | {"PATH": "/usr/bin:/bin", "HOME": name,
                                  "PVRDMA_CACHE": f"{name}/cache"})
            assert "PORT_ACTIVE" in shown and "better by" in shown
