# SPDX-License-Identifier: GPL-2.0-or-later
"""A lab with the user's own files, or own kernel."""

import re

import pytest
from lab_user import new_user
from provider import QUICK_CHECKS
from pvrdma_lab import kernels
from pvrdma_lab.files import cached_folder

slow = pytest.mark.slow


@pytest.fixture
def user():
    with new_user() as each:
        yield each


def expect_every_verb(user, options=""):
    command = f"./{user.put('every-verb')} {','.join(QUICK_CHECKS)}"
    serving = user.start(f"run {options} 1 {command}")
    user("run 1 lab-await-listener")
    assert user(f"run {options} 2 {command} 192.0.2.1").count(
        "passed") == len(QUICK_CHECKS)
    assert serving.wait(120) == 0
    assert user(f"run {options} 1 ./{user.put('local-verbs')}") == "passed\n"


@pytest.mark.extended
def test_each_provider_is_shown(user):
    for options, provider in (("", "extended"), ("--provider Stock", "stock")):
        assert provider in user(f"up --soft-roce 2 {options}")
        assert [node["provider"] for node in user.json("status")["nodes"]
                ] == [provider, "rxe"]
        shown = user("run 1 'ibv_devinfo; /usr/bin/rdma statistic; true'")
        assert ("extended" in shown) == ("sent_pkts" in shown) == (
            provider == "extended")
        user("down")


def test_host_root_from_a_saved_boot(user):
    user.variables["PVRDMA_LAB"] = "roots"
    outside = user.work.parent / "outside"
    boots = set()
    for text in ("first", "second"):
        outside.write_text(text)
        user("up --host-root --memory 512")
        boots.add(user("run 1 'dmesg | head -n 300'"))
        assert user(f"run 1 'cat {outside}; echo x >{outside}; pwd >here'"
                    ) == outside.read_text() == text
        assert (user.work / "here").read_text() == f"{user.work}\n"
        assert "read-only" in user.attempt(
            f"run 1 touch /.lab/mnt/lower{outside}")[2].lower()
        if text == "first":
            user("down")
    assert len(boots) == 1
    program = user.put("check-region")
    serving = user.start(f"run 1 ./{program} 100000")
    user("run 1 lab-await-listener")
    user(f"run 1 ssh node2 ./{program} 100000 192.0.2.1")
    assert serving.wait(120) == 0
    assert user(f"run --user 1 ssh node2 ./{user.put('local-verbs')}"
                ) == "passed\n"
    assert "sent_pkts" in user(
        "run 2 'rmmod vmw_pvrdma; modprobe vmw_pvrdma; ls "
        "/sys/class/infiniband/*/ports/1/hw_counters'")
    assert "xfs" in user("run 2 'modprobe xfs; cat /proc/filesystems'")


@slow
def test_debian_13_with_its_debugger(user):
    root = cached_folder("tests/fetch-root.sh", "trixie", "ibverbs-providers",
                         "ibverbs-utils", "rdmacm-utils", "gdb")
    user(f"up --root {root}")
    assert user("run 1 cat /etc/debian_version").startswith("13")
    user.rping(options="--user")
    expect_every_verb(user)
    assert re.search(r"Breakpoint 1.*libibverbs(?s:.*)vmw_pvrdma0", user(
        "run --tty 1 gdb -batch -ex 'set breakpoint pending on' -ex "
        "'break ibv_get_device_list' -ex run -ex continue ibv_devices"))


@slow
def test_conda_environment(user):
    prefix = cached_folder("tests/fetch-conda.sh", "rdma-core")
    user("up --host-root")
    options = f"-e PATH={prefix}/bin:/usr/bin"
    assert f"{prefix}/" in user(f"run {options} 1 "
                                "'ldd $(which rping) | grep libibverbs'")
    user.rping(options=options)
    expect_every_verb(user, f"-e LD_LIBRARY_PATH={prefix}/lib")


def test_a_root_without_the_provider(user):
    for name, text in (("bin/sh", ""), ("etc/os-release", "ID=fedora\n")):
        (user.work / name).parent.mkdir()
        (user.work / name).write_text(text)
    assert "install libibverbs there" in user.attempt(
        "up --root . --kernel none")[2]


@slow
def test_mpich_starts_processes_on_other_nodes(user):
    user("up -p mpich")
    assert sorted(user("run 1 mpirun -hosts node1,node2 -n 2 hostname"
                       ).split()) == ["node1", "node2"]


@slow
@pytest.mark.parametrize("kernel, release", [("6.12", r"6\.12\."),
                                             ("newest", r"[7-9]|6\.1[3-9]")])
def test_debians_kernels(user, kernel, release):
    user(f"up --kernel {kernel} --host-root")
    assert re.match(release, user("run 1 uname -r"))
    user("run 1 modprobe -a ksmbd nf_tables xfs")
    user("down")
    user(f"up --kernel {kernel}")
    user.rping()


@slow
def test_own_tree_without_the_driver(user):
    tree = cached_folder("tests/build-small-kernel.sh", *kernels.OPTIONS)
    assert "VMWARE_PVRDMA=" not in (tree / ".config").read_text()
    user(f"up --kernel {tree}")
    assert user("run 1 uname -r") == (
        tree / "include/config/kernel.release").read_text()
    assert "dummy" in user("run 1 'modprobe dummy && lsmod'")
    user.rping()


def test_missing_options_are_named(user):
    (user.work / ".config").write_text("".join(
        f"CONFIG_{name}=y\n" for name in kernels.OPTIONS if name != "VMXNET3"))
    assert "lacks CONFIG_VMXNET3, CONFIG_RDMA_RXE:" in user.attempt(
        "up --kernel . --soft-roce 2")[2]
