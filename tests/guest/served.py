# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests on Debian's own QEMU, whose devices are pvrdma-server's."""

import contextlib
import tempfile
from pathlib import Path

from machines import boot
from programs import check_kernel
from pvrdma_lab.files import cached_folder
from pvrdma_lab.guest import mac_address, shared_ram
from pvrdma_lab.server import Server

MTU = 9000


def stock_qemu(target="x86_64"):
    return cached_folder("scripts/fetch-stock-qemu.sh", target) / "qemu"


def served(server, number, properties=None, **arguments):
    """Adds a device, and returns the arguments for a guest that has it."""
    server.add(f"node{number}", mac_address(number), mtu=MTU,
               **properties or {})
    return {"server": server, "program": stock_qemu(),
            "options": shared_ram()} | arguments


@contextlib.contextmanager
def running_server(*options):
    with tempfile.TemporaryDirectory(prefix="pvrdma-") as name:
        server = Server(Path(name), *options)
        try:
            yield server
            assert server.process.poll() is None
        finally:
            server.stop()
            print(server.log.read_text())
        assert server.process.returncode == 0


@contextlib.contextmanager
def boot_on(server, *arguments):
    """With their networks up."""
    with boot(server.folder, *arguments) as guests:
        for guest in guests:
            guest.configure("pvrdma" if guest.has_device else "rxe", MTU)
        yield guests
        for guest in guests:
            if guest.process.poll() is None:
                check_kernel(guest)


@contextlib.contextmanager
def stopping(guest):
    try:
        yield guest
    finally:
        guest.stop()
