# SPDX-License-Identifier: GPL-2.0-or-later
"""What "up" was asked for, and the files that it takes."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from . import faults
from .. import file_server
from ..errors import LabError
from ..files import all_modules, disk, escaped, image, tools_disk
from ..guest import shared_ram
from ..kernels import image_for_tree
from ..qemu import accelerator
from ..server import check_stock_qemu

# The Debian suite that has each.
KERNELS = {"6.1": "bookworm", "6.12": "trixie", "newest": "trixie-backports"}
PROVIDER_PACKAGES = {
    "debian|ubuntu": "ibverbs-providers", "fedora|rhel": "libibverbs",
    "suse": "libibverbs", "arch|alpine": "rdma-core"}


@dataclass
class Plan:
    nodes: int
    soft_roce: list[int]
    packages: list[str]
    share: Path | None
    root: Path | None
    kernel: str
    provider: str
    fabric: bool
    properties: dict[str, str]
    devices: int
    loss: float
    delay_ms: float
    mtu: int
    mebibytes: int
    cpus: int
    qemu: Path | None
    logs: Path | None
    cold: bool
    # These come from fetch().
    files: Path = field(init=False)
    options: list[str] = field(init=False)
    provider_in_use: str = field(init=False)

    def fetch(self) -> None:
        """Beforehand, so that the user sees the progress."""
        if self.qemu:
            check_stock_qemu(self.qemu)
        if self.kernel in KERNELS:
            self.files = image(KERNELS[self.kernel])
            modules = all_modules(KERNELS[self.kernel])
        else:
            self.files = image_for_tree(
                Path(self.kernel).resolve(),
                ["RDMA_RXE"] * bool(self.soft_roce)
                + ["SMP"] * (self.cpus > 1))
            modules = self.files / "modules.squashfs"
        self.options = [
            *accelerator(), "-no-reboot", "-smp", str(self.cpus),
            *shared_ram(self.mebibytes), *disk(modules),
            *(tools_disk(*self.packages) if self.packages else []),
            # It gives each start from a saved boot its own random numbers.
            *["-device", "vmgenid"] * (not self.qemu)]
        self.provider_in_use = (
            "stock" if self.root and not extended_provider_fits(self.root)
            else self.provider)
        if self.shares():
            file_server.home()

    def warnings(self) -> list[str]:
        return [warning for share in self.shares().items()
                if (warning := file_server.warning(*share))]

    def shares(self) -> dict[str, Path]:
        return {tag: folder for tag, folder in (("work", self.share),
                                                ("root", self.root)) if folder}

    def working_folder(self) -> str:
        """As the nodes see it."""
        return str(self.share if self.root and self.share else "/work")

    def device_properties(self, folder: Path, index: int) -> dict[str, str]:
        fabric = {"fabric": str(folder / "fabric")} if self.fabric else {}
        return fabric | {
            key: faults.with_addresses(value, self.nodes, index)
            if key == "faults" else value
            for key, value in self.properties.items()}

    def device(self, folder: Path, index: int = 0) -> str:
        return ",".join(["pvrdma", *(
            f"{key}={escaped(value)}"
            for key, value in self.device_properties(folder, index).items())])


def libraries(root: Path, pattern: str) -> list[Path]:
    return [found for folder in ("usr/lib*", "usr/lib/*-gnu", "usr/local/lib*")
            for found in root.glob(f"{folder}/{pattern}")]


def rdma_core_versions(root: Path) -> list[str]:
    """libibverbs.so.1.14.44.0 is of rdma-core 44."""
    return [library.name.split(".")[-2]
            for library in libraries(root, "libibverbs.so.1.*.*.*")]


def extended_provider_fits(root: Path) -> bool:
    """In a root without rdma-core, each program brings its own."""
    return all((image() / f"provider/rdma-core-{version}.so").exists()
               for version in rdma_core_versions(root))


def check_root(root: Path, provider: str) -> str | None:
    """Returns a warning if its programs would not get that provider."""
    if not any((root / name).is_symlink() or (root / name).exists()
               for name in ("bin/sh", "usr/bin/sh")):
        raise LabError(f"{root} has no bin/sh: name the top folder of an "
                       "unpacked image")
    versions = rdma_core_versions(root)
    if provider == "extended" and versions and extended_provider_fits(root):
        return None
    if libraries(root, "libibverbs/libvmw_pvrdma-*"):
        return (f"the extended provider has no build for rdma-core "
                f"{versions[0]}, which {root} has: its programs get the stock "
                "one" if provider == "extended" and versions else None)
    release = "".join(each.read_text(errors="replace") for each in (
        root / "usr/lib/os-release", root / "etc/os-release")
        if each.is_file() and not each.is_symlink())
    package = next((name for systems, name in PROVIDER_PACKAGES.items()
                    if re.search(rf"^ID.*({systems})", release, re.M)),
                   "rdma-core")
    return (f"{root} lacks rdma-core's vmw_pvrdma provider, so its programs "
            f"will find no device: install {package} there, unless they bring "
            "their own, as conda-forge's rdma-core does")
