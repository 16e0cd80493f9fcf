# SPDX-License-Identifier: GPL-2.0-or-later
"""The documented domains, in a libvirt daemon of the test's own."""

import contextlib
import os
import socket
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from programs import eventually, rping
from pvrdma_lab.files import QEMU, TOP, image
from pvrdma_lab.guest import KERNEL_ARGUMENTS, SHELLS, Machine
from pvrdma_lab.pair import boot
from pvrdma_lab.shell import Shell

DOMAINS = TOP / "docs/libvirt"
# As anyone but root, it keeps to the XDG folders and leaves the system alone.
AS_NOBODY = ["unshare", "--map-user=65534", "--map-group=65534"]


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory(prefix="pvrdma-") as name:
        yield Path(name)


@pytest.fixture(scope="module")
def virsh(folder):
    def run(*arguments):
        return subprocess.run(
            ["virsh", "-c", f"qemu+unix:///session?socket={path}", *arguments],
            check=True, text=True, stdout=subprocess.PIPE, timeout=300).stdout

    path = folder / "libvirt/libvirt-sock"
    path.parent.mkdir()
    (folder / "libvirt/qemu.conf").write_text('stdio_handler = "file"\n')
    homes = ("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME")
    with subprocess.Popen(
            [*AS_NOBODY, "/usr/sbin/libvirtd"],
            env=os.environ | dict.fromkeys(homes, str(folder))) as daemon:
        try:
            eventually(path.exists)
            yield run
        finally:
            daemon.terminate()


def documented(name):
    domain = ElementTree.parse(DOMAINS / name).getroot()
    domain.set("type", "qemu")
    domain.find("devices/emulator").text = str(QEMU)
    return domain


def define(virsh, folder, domain):
    ElementTree.ElementTree(domain).write(folder / "domain.xml")
    virsh("define", "--validate", folder / "domain.xml")
    return domain.findtext("name")


def add(parent, text):
    parent.extend(ElementTree.fromstring(f"<all>{text}</all>"))


def for_the_lab(domain, port, shells):
    """Swaps its disk for the lab's guest, and its bridge for a socket."""
    devices, interface = domain.find("devices"), domain.find(".//interface")
    devices.remove(devices.find("disk"))
    add(domain.find("os"),
        f"<kernel>{image()}/vmlinuz</kernel>"
        f"<initrd>{image()}/initramfs.cpio</initrd>"
        f"<cmdline>{KERNEL_ARGUMENTS} lab_shells={SHELLS}</cmdline>")
    interface.set("type", "client")
    interface.find("source").attrib = {"address": "127.0.0.1", "port": port}
    add(devices, "<memballoon model='none'/>" + "".join(
        f"<channel type='unix'><source mode='connect' path='{shells}'/>"
        f"<target type='virtio' name='shell{n}'/></channel>"
        for n in range(SHELLS)))
    return domain


def test_soft_domain_does_rdma(virsh, folder):
    with contextlib.ExitStack() as running:
        cable = running.enter_context(socket.create_server(("127.0.0.1", 0)))
        shells = running.enter_context(socket.create_server(
            f"{folder}/shells", family=socket.AF_UNIX))
        peer, = running.enter_context(boot(folder, {
            "netdev": "stream,server=on,addr.type=fd,"
                      f"addr.str={cable.fileno()}",
            "pass_fds": [cable.fileno()]}))
        name = define(virsh, folder, for_the_lab(
            documented("soft.xml"), str(cable.getsockname()[1]),
            shells.getsockname()))
        virsh("start", name)
        running.callback(virsh, "destroy", name)
        guest = Machine(2, folder)
        guest.shells = [Shell(shells.accept()[0]) for _ in range(SHELLS)]
        guest.wait_for_boot()
        for each in (peer, guest):
            each.configure("pvrdma", 9000)
        rping("ipv4", peer, guest)
        assert f"GID 1: {guest.ipv4}" in virsh(
            "qemu-monitor-command", "--hmp", name, "info rdma")


def test_verbs_domain_is_accepted(virsh, folder):
    name = define(virsh, folder, documented("verbs.xml"))
    assert "ibdev=rxe0" in virsh("dumpxml", name)
