# SPDX-License-Identifier: GPL-2.0-or-later
"""The server and a stock QEMU's RAM: translated code, and its many kinds."""

import gzip

import pytest
from machines import ServedGuest
from nested import script
from programs import check_region, checked_traffic, compiled, eventually
from pvrdma_lab.files import KERNEL, all_modules, disk
from pvrdma_lab.guest import shared_ram
from served import boot_on, running_server, served, stopping
from storage import NVME

pytestmark = pytest.mark.extended
MIB, GIB = 2**20, 2**30
CHANGING_RAM = [
    "-m", "512M,maxmem=8G", "-machine", "memory-backend=ram",
    "-object", "memory-backend-memfd,id=ram,size=512M,share=on",
    "-object", "memory-backend-memfd,id=more,size=6G,share=on",
    "-device", "virtio-mem-pci,id=plugged,memdev=more,addr=c",
    "-device", "virtio-balloon,addr=d"]


@pytest.fixture(scope="module")
def guests():
    with running_server() as server, boot_on(
            server, served(server, 1, tools=True), served(
                server, 2, tools=True,
                options=[*CHANGING_RAM, *disk(all_modules(KERNEL))],
                # Clearing a page would drop the code translated from it.
                kernel_arguments="init_on_alloc=0 memhp_default_state=online")
            ) as booted:
        yield booted


def test_program_from_nvme_is_not_stale(guests):
    target, initiator = guests
    with NVME.attached(target, initiator) as path:
        initiator.run(f"modprobe ext4; mke2fs {path}; mkdir -p /mnt; "
                      f"mount -t ext4 {path} /mnt")
        for version in (1, 2):
            program = compiled("many-pages", f"-DVERSION={version}")
            initiator.run(f"zcat >/mnt/{version}; chmod +x /mnt/{version}",
                          stdin=gzip.compress(program.read_bytes()))
        right_pages = initiator.run(script("""
sync; for version in 1 2 1 2 1 2; do
echo 1 >/proc/sys/vm/drop_caches; /mnt/$version; done; umount /mnt"""))
    assert right_pages.split() == ["256"] * 6


def plug(guest, size):
    ask = guest.monitor.execute
    ask("qom-set", path="plugged", property="requested-size", value=size)
    eventually(lambda: ask("qom-get", path="plugged", property="size") == size)


def test_virtio_mem_comes_and_goes(guests):
    """Linux gives a process the plugged memory first."""
    peer, guest = guests
    guest.run("modprobe virtio_mem")
    with checked_traffic(peer, guest, counter="fabric_rx_bytes"):
        plug(guest, 5 * GIB)
    check_region(30 * MIB, peer, guest)
    # Whichever end Linux starts at, the next region lies in the other half.
    guest.run("mkdir /filler; mount -t tmpfs -o size=4g filler /filler; "
              "fallocate -l 2560M /filler/file")
    check_region(30 * MIB, peer, guest)
    guest.run("umount /filler")
    for size in (GIB, 2 * GIB):
        plug(guest, size)
        check_region(30 * MIB, peer, guest)
    assert "unmap() failed" not in guest.log.read_text()


def test_balloon_comes_and_goes(guests):
    peer, guest = guests
    guest.run("modprobe virtio_balloon")
    for size in (400 * MIB, 512 * MIB):
        guest.monitor.execute("balloon", value=size)
        eventually(
            lambda: guest.monitor.execute("query-balloon")["actual"] == size)
        check_region(30 * MIB, peer, guest)


def ram_in(file, more=""):
    return ["-m", "512M", "-machine", "memory-backend=ram", "-object",
            f"memory-backend-file,id=ram,size=512M,share=on,mem-path={file}"
            + more]


def test_ram_file_with_offset_is_left_alone(tmp_path):
    file, before = tmp_path / "ram", b"\x55" * MIB
    with file.open("wb") as writing:
        writing.writelines([before] * 512)
        writing.truncate(GIB)
    with running_server() as own, stopping(ServedGuest(
            1, own.folder, **served(own, 1, options=ram_in(
                file, ",offset=512M")))) as guest:
        guest.wait_for_boot()
        guest.run("modprobe vmw_pvrdma")
        with file.open("rb") as reading:
            assert all(reading.read(MIB) == before for _ in range(512))
        assert "offset=" in own.log.read_text()
    file.unlink()


def test_ram_file_works(tmp_path):
    with running_server() as own, boot_on(
            own, served(own, 1, options=ram_in(tmp_path / "ram")),
            served(own, 2, options=shared_ram(512))) as both:
        check_region(3 * MIB, *both)
    (tmp_path / "ram").unlink()
