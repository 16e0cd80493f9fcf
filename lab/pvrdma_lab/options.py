# SPDX-License-Identifier: GPL-2.0-or-later
"""What a lab can be asked for, checked alike for Python and the command."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from . import faults
from .errors import LabError

AnyPath = str | os.PathLike[str]
LIMITS: dict[str, tuple[type[int] | type[float], float, float]] = {
    "nodes": (int, 1, 32), "devices": (int, 1, 2), "device": (int, 0, 1),
    "cpus": (int, 1, 64), "memory": (int, 512, 1 << 20),
    "mtu": (int, 1280, 9000), "loss": (float, 0, 100),
    "delay": (float, 0, 1000), "rate": (int, 0, 10**6),
    "port": (int, 1, 65535), "keep": (int, 1, 1 << 20),
    "snaplen": (int, 14, 1 << 18)}
CHOICES = {"provider": ("extended", "stock"),
           "accel": ("auto", "kvm", "tcg", "tcg-single")}
# The Debian suite that has each.
KERNELS = {"6.1": "bookworm", "6.12": "trixie", "newest": "trixie-backports"}
# What the lab itself gives each device.
OWN_PROPERTIES = ("id", "driver", "bus", "addr", "mac", "mtu")


def number(name: str, value: object) -> Any:
    """It may come as text, as from a command line or a variable."""
    kind, lowest, highest = LIMITS[name]
    try:
        if lowest <= kind(str(value)) <= highest:
            return kind(str(value))
    except ValueError:
        pass
    raise LabError(f"{name}: '{value}' is not a {'whole ' * (kind is int)}"
                   f"number from {lowest} to {highest}")


def choice(name: str, value: object) -> str:
    chosen = str(value).strip().lower()
    if chosen not in CHOICES[name]:
        raise LabError(f"{name}: '{value}' is not one of "
                       + ", ".join(CHOICES[name]))
    return chosen


def node_number(node: object) -> int:
    """As 2 or node2. The lab knows which there are."""
    if found := re.fullmatch(r"(?i)(?:node)?(\d{1,9})", str(node).strip()):
        return int(found[1])
    raise LabError(f"'{node}' is not a node, such as 1")


def listed(values: object) -> list[Any]:
    """Several, one alone, or several in one text."""
    if isinstance(values, str):
        return values.replace(",", " ").split() or [values]
    return list(values) if isinstance(values, Iterable) else [values]


def package(name: object) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]+", str(name)):
        raise LabError(f"'{name}' is no package: use Debian's package names")
    return str(name)


def path(text: AnyPath) -> str:
    """No shell expands the ~ in --logs=~/x, or in the action's options."""
    if not text:
        raise LabError("the path is empty")
    return os.path.expanduser(text)


def device_property(name: str, value: object) -> tuple[str, str]:
    name = name.strip().replace("_", "-")
    if not re.fullmatch(r"[a-z][a-z-]*", name):
        raise LabError(f"'{name}' is no property's name, which is in lower "
                       "case")
    if name in OWN_PROPERTIES:
        raise LabError(f"the lab sets {name}= itself")
    if isinstance(value, bool):
        return name, "on" if value else "off"
    return name, "; ".join(value) if isinstance(
        value, (list, tuple)) else str(value).strip()


@dataclass
class Options:
    """Once it is made, each has its plain type and each path is absolute."""

    nodes: int = 2
    soft_roce: Sequence[int] = ()
    packages: Sequence[str] = ()
    share: str | None = "."
    host_root: bool = False
    root: str | None = None
    kernel: str = "6.1"
    provider: str = "extended"
    fabric: bool = False
    properties: Mapping[str, str] = field(default_factory=dict)
    devices: int = 1
    loss: float = 0
    delay: float = 0
    mtu: int = 9000
    memory: int = 1024
    cpus: int = 1
    accel: str = "auto"
    qemu: str | None = None
    logs: str | None = None
    cold: bool = False
    allow_oops: bool = False

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> "Options":
        known = [each.name for each in fields(cls)]
        if unknown := sorted(keywords.keys() - known):
            raise LabError(f"a lab has no option '{unknown[0]}': use "
                           + ", ".join(known))
        return cls(**keywords)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in LIMITS:
                setattr(self, name, number(name, value))
            elif name in CHOICES:
                setattr(self, name, choice(name, value))
        self.soft_roce = [*map(node_number, listed(self.soft_roce or ()))]
        self.packages = sorted({*map(package, listed(self.packages or ()))})
        if not isinstance(self.properties, Mapping):
            raise LabError("properties is a dict, such as {'hostile-timing': "
                           "'on'}")
        self.properties = dict(device_property(*each)
                               for each in self.properties.items())
        self.resolve_paths()
        self.check_together()

    def resolve_paths(self) -> None:
        if isinstance(self.share, bool):
            self.share = "." if self.share else None
        for name in ("share", "root", "logs"):
            if (value := getattr(self, name)) is not None:
                setattr(self, name, os.path.realpath(path(value)))
        if self.host_root:
            if self.root not in (None, "/"):
                raise LabError("give host_root or root, not both")
            self.root = "/"
        self.kernel = str(self.kernel)
        if self.kernel not in KERNELS:
            self.kernel = os.path.realpath(path(self.kernel))
        if self.qemu is not None:
            self.qemu = str(Path(shutil.which(path(self.qemu))
                                 or path(self.qemu)).absolute())

    def check_together(self) -> None:
        if any(not 1 <= node <= self.nodes for node in self.soft_roce):
            raise LabError(f"--soft-roce needs nodes from 1 to {self.nodes}")
        if self.fabric and (self.loss or self.delay):
            raise LabError("--fabric goes around the switch, which makes the "
                           "loss and delay: leave one or the other out")
        if self.root and self.packages:
            raise LabError("-p adds to the lab's own root: install the "
                           f"packages in {self.root} instead")
        if self.share and not os.path.isdir(self.share):
            raise LabError(f"{self.share} is no folder, so it cannot be "
                           "shared")
        faults.with_addresses(self.properties.get("faults", ""), self.nodes, 0)
