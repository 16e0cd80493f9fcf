# SPDX-License-Identifier: GPL-2.0-or-later
"""The fixes that "make patch" writes for QEMU's vfio-user client."""

import runpy
import subprocess

import pytest
from programs import eventually
from pvrdma_lab.errors import LabError
from pvrdma_lab.files import BUILD, QEMU, TOP
from served import running_server
from test_server_args import VM, has_seen, human, qemu_with

CLIENT = "hw/vfio-user/pci.c"
OBJECTS = BUILD / "qemu-objects"
EJECT_SLOT_0X10 = "o /w 0xae08 0x10000"


@pytest.fixture
def patched_qemu(tmp_path):
    """Ours, with that one file compiled again."""
    source, program = tmp_path / CLIENT, tmp_path / "bin" / QEMU.name
    source.parent.mkdir(parents=True)
    source.write_bytes((OBJECTS / "../source" / CLIENT).read_bytes())
    for patch in subprocess.check_output(
            [TOP / "scripts/write-vfio-user-patches.sh"]).splitlines():
        subprocess.run(["patch", "-p1", "--fuzz=0", "-i", patch], check=True,
                       cwd=tmp_path)
    program.parent.mkdir()
    (tmp_path / "share").symlink_to(BUILD / "share")
    build = runpy.run_path(TOP / "scripts/qemu_build.py")["QemuBuild"](OBJECTS)
    compiler, old = build.compilations()[f"../source/{CLIENT}"]
    for command in ([*compiler, "-Werror", "-c", source, "-o", f"{source}.o"],
                    build.link(program, [f"{source}.o"], {old})):
        subprocess.run(command, cwd=OBJECTS, check=True)
    return program


@pytest.mark.slow
def test_qemu_refuses_migration_and_survives_unplug(tmp_path, patched_qemu):
    with running_server("--vm", VM) as server, qemu_with(
            tmp_path, [], program=patched_qemu, machine=["-M", "pc"]) as qemu:
        for _ in range(2):
            qemu.execute("device_add", driver="vfio-user-pci", id="rdma",
                         addr="10.0", socket={
                             "type": "unix",
                             "path": str(server.folder / "a.rdma")})
            with pytest.raises(LabError, match="non-migratable.*vfio-user"):
                qemu.execute("migrate", uri="file:state")
            qemu.events.clear()
            qemu.execute("device_del", id="rdma")
            human(qemu, EJECT_SLOT_0X10)
            eventually(lambda: has_seen(qemu, "DEVICE_DELETED"))
