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
from machines import boot
from programs import eventually, rping
from pvrdma_lab.files import QEMU, TOP, image
from pvrdma_lab.guest import KERNEL_ARGUMENTS, SHELLS, Machine, mac_address
from pvrdma_lab.shell import Shell
from served import MTU, boot_on, running_server, stock_qemu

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


def documented(name, emulator=QEMU):
    domain = ElementTree.parse(DOMAINS / name).getroot()
    domain.set("type", "qemu")
    domain.find("devices/emulator").text = str(emulator)
    return domain


def define(virsh, folder, domain):
    ElementTree.ElementTree(domain).write(folder / "domain.xml")
    virsh("define", "--validate", folder / "domain.xml")
    return domain.findtext("name")


def add(parent, text):
    parent.extend(ElementTree.fromstring(f"<all>{text}</all>"))


def for_the_lab(domain, shells):
    """Swaps its disk for the lab's guest."""
    devices = domain.find("devices")
    devices.remove(devices.find("disk"))
    add(domain.find("os"),
        f"<kernel>{image()}/vmlinuz</kernel>"
        f"<initrd>{image()}/initramfs.cpio</initrd>"
        f"<cmdline>{KERNEL_ARGUMENTS} lab_shells={SHELLS}</cmdline>")
    add(devices, "<memballoon model='none'/>" + "".join(
        f"<channel type='unix'><source mode='connect' path='{shells}'/>"
        f"<target type='virtio' name='shell{n}'/></channel>"
        for n in range(SHELLS)))
    return domain


@contextlib.contextmanager
def started(virsh, folder, domain, number):
    path = folder / f"shells{number}"
    with socket.create_server(str(path), family=socket.AF_UNIX) as shells:
        name = define(virsh, folder, for_the_lab(domain, path))
        virsh("start", name)
        try:
            guest = Machine(number, folder)
            guest.shells = [Shell(shells.accept()[0]) for _ in range(SHELLS)]
            guest.wait_for_boot()
            guest.configure("pvrdma", MTU)
            yield name, guest
        finally:
            virsh("destroy", name)
            virsh("undefine", name)


def test_soft_domain_does_rdma(virsh, folder):
    domain = documented("soft.xml")
    with socket.create_server(("127.0.0.1", 0)) as cable, boot(folder, {
            "netdev": "stream,server=on,addr.type=fd,"
                      f"addr.str={cable.fileno()}",
            "pass_fds": [cable.fileno()]}) as (peer,):
        domain.find(".//interface").set("type", "client")
        domain.find(".//interface/source").attrib = {
            "address": "127.0.0.1", "port": str(cable.getsockname()[1])}
        peer.configure("pvrdma", MTU)
        with started(virsh, folder, domain, 2) as (name, guest):
            rping("ipv4", peer, guest)
            assert f"GID 1: {guest.ipv4}" in virsh(
                "qemu-monitor-command", "--hmp", name, "info rdma")


def test_server_domain_has_the_servers_arguments():
    with running_server("--vm", "rdma1,mac=52:54:00:00:00:01") as server:
        assert server.qemu_arguments("rdma1") == [
            each.get("value").replace("/run/pvrdma-server-libvirt-qemu",
                                      str(server.folder.resolve()))
            for each in documented("server.xml").iterfind(".//{*}arg")]


@pytest.mark.extended
def test_server_domain_does_rdma_and_cannot_be_saved(virsh, folder):
    domain = documented("server.xml", stock_qemu())
    with running_server() as server, boot_on(
            server, {"netdev": server.netdev}) as (peer,):
        server.add("rdma1", mac_address(3), mtu=MTU)
        for argument, line in zip(domain.iterfind(".//{*}arg"),
                                  server.qemu_arguments("rdma1"), strict=True):
            argument.set("value", line)
        with started(virsh, folder, domain, 3) as (name, guest):
            with pytest.raises(subprocess.CalledProcessError):
                virsh("save", name, folder / "state")
            rping("ipv4", peer, guest)


def test_verbs_domain_is_accepted(virsh, folder):
    name = define(virsh, folder, documented("verbs.xml"))
    assert "ibdev=rxe0" in virsh("dumpxml", name)
