# SPDX-License-Identifier: GPL-2.0-or-later
"""The files and arguments that a lab's options take."""

import re
import sys
from pathlib import Path

from .. import faults, file_server
from ..errors import LabError
from ..files import all_modules, disk, escaped, image, tools_disk
from ..guest import shared_ram
from ..kernels import image_for_tree
from ..options import KERNELS, Options
from ..qemu import accelerator
from ..server import check_stock_qemu

PROVIDER_PACKAGES = {
    "debian|ubuntu": "ibverbs-providers", "fedora|rhel": "libibverbs",
    "suse": "libibverbs", "arch|alpine": "rdma-core"}


def warn(warning: str | None) -> None:
    if warning:
        print(f"pvrdma-lab: {warning}", file=sys.stderr)


class Plan:
    def __init__(self, options: Options) -> None:
        """Fetches and builds what is missing, and shows the progress."""
        self.options = options
        self.share, self.root, self.qemu, self.logs = (
            Path(each) if each else None for each in (
                options.share, options.root, options.qemu, options.logs))
        self.accelerator = accelerator(options.accel)
        if self.root:
            warn(check_root(self.root, options.provider))
        if self.qemu:
            check_stock_qemu(self.qemu)
        if self.logs:
            self.logs.mkdir(parents=True, exist_ok=True)
        if options.kernel in KERNELS:
            self.files = image(KERNELS[options.kernel])
            modules = all_modules(KERNELS[options.kernel])
        else:
            self.files = image_for_tree(
                Path(options.kernel), ["RDMA_RXE"] * bool(options.soft_roce)
                + ["SMP"] * (options.cpus > 1))
            modules = self.files / "modules.squashfs"
        self.qemu_arguments = [
            *self.accelerator, "-no-reboot", "-smp", str(options.cpus),
            *shared_ram(options.memory), *disk(modules),
            *(tools_disk(*options.packages) if options.packages else []),
            # It gives each start from a saved boot its own random numbers.
            *["-device", "vmgenid"] * (not self.qemu)]
        self.provider_in_use = (
            "stock" if self.root and not extended_provider_fits(self.root)
            else options.provider)
        for share in self.shares().items():
            file_server.home()
            warn(file_server.warning(*share))

    def shares(self) -> dict[str, Path]:
        return {tag: folder for tag, folder in (("work", self.share),
                                                ("root", self.root)) if folder}

    def working_folder(self) -> str:
        """As the nodes see it."""
        return str(self.share if self.root and self.share else "/work")

    def device_properties(self, folder: Path, index: int) -> dict[str, str]:
        fabric = ({"fabric": str(folder / "fabric")} if self.options.fabric
                  else {})
        return fabric | {
            key: faults.with_addresses(value, self.options.nodes, index)
            if key == "faults" else value
            for key, value in self.options.properties.items()}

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
