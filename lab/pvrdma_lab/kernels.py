# SPDX-License-Identifier: GPL-2.0-or-later
"""A guest for a kernel that the user has built."""

import fcntl
import hashlib
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .errors import LabError
from .files import cache_folder, image, tool

DRIVER = "drivers/infiniband/hw/vmw_pvrdma"
DRIVER_OPTION = "INFINIBAND_VMWARE_PVRDMA"
BOOT_IMAGE = "arch/x86/boot/bzImage"
# With tinyconfig and what these depend on, the lab runs.
OPTIONS = """
    64BIT ACPI PCI PCI_MSI MODULES MODULE_UNLOAD BLK_DEV_INITRD BINFMT_ELF
    BINFMT_SCRIPT MULTIUSER FUTEX EPOLL POSIX_TIMERS FILE_LOCKING DEVTMPFS
    PROC_FS PROC_SYSCTL SYSFS TMPFS UNIX98_PTYS SERIAL_8250_CONSOLE PRINTK
    UNIX INET IPV6 VIRTIO_PCI VIRTIO_BLK VIRTIO_CONSOLE VIRTIO_FS SQUASHFS
    SQUASHFS_ZLIB OVERLAY_FS VMXNET3 INFINIBAND INFINIBAND_USER_ACCESS
    INFINIBAND_ADDR_TRANS""".split()
# The rest come from the disk that these reach.
BOOT_MODULES = ("virtio_pci", "virtio_blk", "squashfs")


def run(*command: str | Path) -> None:
    path = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
    done = subprocess.run(command, text=True, errors="replace",
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          env=os.environ | {"PATH": path, "MAKEFLAGS": ""})
    if done.returncode:
        raise LabError(f"{command[0]} failed:\n{done.stdout[-3000:]}")


def check(tree: Path, more: list[str]) -> set[str]:
    """Returns the options that are on."""
    if not (tree / ".config").is_file():
        raise LabError(f"--kernel is 6.1, 6.12, newest or a built kernel "
                       f"tree, and {tree} has no .config")
    on = set(re.findall(r"^CONFIG_(\w+)=[ym]\s*$",
                        (tree / ".config").read_text(errors="replace"), re.M))
    if missing := [name for name in OPTIONS + more if name not in on]:
        raise LabError(f"the kernel in {tree} lacks "
                       + ", ".join(f"CONFIG_{name}" for name in missing)
                       + ": turn these on, and build it again")
    if not all((tree / name).is_file()
               for name in (BOOT_IMAGE, "modules.order", "Module.symvers")):
        raise LabError(f"{tree} is not built: run 'make bzImage modules' "
                       "there")
    return on


def build_driver(tree: Path, modules: Path, work: Path) -> None:
    source = next((each / DRIVER for each in (tree, tree / "source")
                   if (each / DRIVER / "Makefile").exists()), None)
    if not source:
        raise LabError(f"{tree} has no {DRIVER}")
    print("Building the unmodified vmw_pvrdma driver", file=sys.stderr)
    shutil.copytree(source, work)
    with_clang = "CONFIG_CC_IS_CLANG=y" in (tree / ".config").read_text()
    run("make", "-C", tree, f"-j{os.cpu_count()}", f"M={work}",
        f"CONFIG_{DRIVER_OPTION}=m", *["LLVM=1"] * with_clang, "modules")
    shutil.copy(work / "vmw_pvrdma.ko", modules)


def boot_files(modules: Path) -> set[Path]:
    files = {modules / "modules.dep"}
    for line in (modules / "modules.dep").read_text().splitlines():
        names = line.replace(":", "").split()
        if Path(names[0]).name.split(".")[0] in BOOT_MODULES:
            files.update(modules / name for name in names)
    return files


def archived(root: Path, files: set[Path]) -> Iterator[bytes]:
    """As cpio, which the kernel takes several of in a row."""
    names = {each for file in files for each in (file, *file.parents)
             if root in each.parents}
    for path in sorted(names):
        name = bytes(path.relative_to(root)) + b"\0"
        data = path.read_bytes() if path in files else b""
        mode = (stat.S_IFREG if path in files else stat.S_IFDIR) | 0o755
        fields = (0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0)
        header = b"070701" + b"".join(b"%08x" % each for each in fields) + name
        yield header + bytes(-len(header) % 4) + data + bytes(-len(data) % 4)


def build(tree: Path, has_driver: bool, work: Path, made: Path) -> None:
    root = work / "root"
    run("make", "-C", tree, f"INSTALL_MOD_PATH={root}", "modules_install")
    modules, = (root / "lib/modules").iterdir()
    if not has_driver:
        build_driver(tree, modules, work / "driver")
    run("depmod", "-b", root, modules.name)
    run(tool("mksquashfs"), modules.parent, made / "modules.squashfs",
        "-all-root", "-no-xattrs", "-noI", "-noD", "-noF")
    shutil.copy(tree / BOOT_IMAGE, made / "vmlinuz")
    (made / "initramfs.cpio").write_bytes(b"".join([
        (image() / "initramfs.cpio").read_bytes(),
        *archived(root, boot_files(modules))]))


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def image_for_tree(tree: Path, more_options: list[str]) -> Path:
    """A cached folder like image()'s, which also has modules.squashfs."""
    on = check(tree, more_options)
    built = [tree / BOOT_IMAGE, *(
        (tree / name.removeprefix("kernel/")).with_suffix(".ko")
        for name in (tree / "modules.order").read_text().split())]
    versions = cache_folder() / f"tree-{digest(tree)}"
    made = versions / digest(image(), [each.stat().st_mtime_ns
                                       for each in built])
    versions.parent.mkdir(parents=True, exist_ok=True)
    # Parallel tests start their labs at the same time.
    with versions.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not made.exists():
            shutil.rmtree(versions, ignore_errors=True)
            versions.mkdir()
            # Linux's makefiles cannot take a space, which the cache may have.
            with tempfile.TemporaryDirectory(dir="/var/tmp") as work:
                partial = Path(tempfile.mkdtemp(dir=versions))
                build(tree, DRIVER_OPTION in on, Path(work), partial)
            partial.rename(made)
    return made
