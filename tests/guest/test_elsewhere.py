# SPDX-License-Identifier: GPL-2.0-or-later
"""A guest with its own disk, and a build without Debian's tools."""

import os
import socket
import subprocess
from pathlib import Path

import pytest
from lab_user import new_user
from machines import boot, stream_on
from pvrdma_lab.files import TOP, cached_folder

TOOLCHAIN = """gcc_linux-64 gxx_linux-64 sysroot_linux-64=2.34 make ninja
    pkg-config python=3.12 pip setuptools wheel glib zlib rdma-core json-c
    libseccomp isa-l rsync""".split()
HIDDEN = ("apt", "dpkg", "gcc", "cc", "g++", "c++", "cpp", "ld", "as",
          "x86_64-linux-gnu-", "pkg", "python", "make", "ninja", "clang")


@pytest.mark.slow
def test_dkms_package_before_and_after_a_kernel_upgrade(tmp_path):
    disk = cached_folder("tests/build-disk.sh")
    left, right = socket.socketpair()
    with left, right, boot(tmp_path, *(stream_on(end) | {
            "files": disk / kernel,
            "kernel_arguments": "root=/dev/vda rw net.ifnames=0",
            "options": ["-drive", f"file={disk}/disk.img,format=raw,if=virtio,"
                                  "snapshot=on,file.locking=off"]}
            for end, kernel in ((left, "old"), (right, "new")))) as guests:
        assert [guest.run("uname -r | cut -d. -f1,2") for guest in guests] == [
            "6.1\n", "6.12\n"]
        for guest in guests:
            guest.run("udevadm settle; ip link set eth0 up; "
                      f"ip address add {guest.ipv4}/24 dev eth0; "
                      "until ibv_devinfo | grep PORT_ACTIVE; do sleep 1; done")
        rping = "rping -V -C 3 -a 192.0.2.1"
        serving = guests[0].start(f"{rping} -s")
        guests[0].run("until /usr/bin/rdma resource show cm_id | grep LISTEN; "
                      "do sleep 1; done")
        assert guests[1].run(f"{rping} -c -v").count("ping data") == 3
        serving.wait(60).check()
        assert ["sent_pkts" in guest.run("/usr/bin/rdma statistic; true")
                for guest in guests] == [False, True]
        # Removal runs depmod, which takes minutes under emulation.
        assert ["extended" in guests[0].run(command, 900) for command in (
            "ibv_devinfo", "PVRDMA_PROVIDER=stock ibv_devinfo",
            "/usr/bin/dpkg -r pvrdma-guest >/dev/null && ibv_devinfo")
        ] == [True, False, False]


def without_debians_tools(folder):
    """A folder for PATH."""
    folder.mkdir()
    for program in Path("/usr/bin").iterdir():
        name = program.name
        if not (name in HIDDEN or name.startswith(
                tuple(each for each in HIDDEN if len(each) > 2))):
            (folder / name).symlink_to(program)
    return folder


def test_a_missing_dependency_is_named(tmp_path):
    tools = without_debians_tools(tmp_path / "bin")
    for name in ("cc", "pkg-config"):
        (tools / name).symlink_to(f"/usr/bin/{name}")
    refused = subprocess.run(
        ["/usr/bin/make", "-C", TOP, "server"], text=True, capture_output=True,
        env={"PATH": str(tools), "HOME": str(tmp_path),
             "PKG_CONFIG_LIBDIR": str(tmp_path)})
    assert refused.returncode and "the library json-c" in refused.stderr


@pytest.mark.slow
def test_build_with_conda_forge(tmp_path):
    prefix = cached_folder("tests/fetch-conda.sh", *TOOLCHAIN)
    source = cached_folder("scripts/fetch-qemu.sh", "source")
    # Debian strips these from its source; QEMU's own archive has them.
    parts = cached_folder("scripts/fetch-qemu.sh", "tools") / "usr"
    # conda-forge has no headers for these two.
    more = tmp_path / "more"
    for name, header in (("mnl", "libmnl"), ("systemd", "systemd")):
        (more / "include").mkdir(parents=True, exist_ok=True)
        (more / "include" / header).symlink_to(f"/usr/include/{header}")
        (more / f"lib{name}.so").symlink_to(
            f"/usr/lib/x86_64-linux-gnu/lib{name}.so")
        (more / f"lib{name}.pc").write_text(
            f"Name: {name}\nDescription: {name}\nVersion: 999\nCflags: "
            f"-I{more}/include\nLibs: -L{more} -l{name} "
            "-Wl,--allow-shlib-undefined\n")
    subprocess.run(
        ["bash", "-ec",
         'for each in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$each";'
         ' done; test -z "$(command -v apt-get dpkg-query gcc-12)"; make'],
        cwd=TOP, check=True, env={
            "PATH": f"{prefix}/bin:{without_debians_tools(tmp_path / 'bin')}",
            "CONDA_PREFIX": str(prefix), "HOME": os.environ["HOME"],
            "PKG_CONFIG_PATH": str(more), "QEMU_SRC": str(source),
            "MAKEFLAGS": f"PVRDMA_BUILD={tmp_path}/build",
            "PYTHONPATH": str(parts / "lib/python3/dist-packages"),
            "QEMU_FIRMWARE": f"{parts}/share/seabios:{parts}/share/qemu"})
    with new_user() as user:
        user.variables["PVRDMA_BUILD"] = str(tmp_path / "build")
        user("up --cold")
        pid = user.json("status")["nodes"][0]["pid"]
        assert str(prefix) in Path(f"/proc/{pid}/maps").read_text()
        user.rping()
