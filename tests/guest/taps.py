"""Guests on taps and a bridge, in a network namespace of their own."""

import os
import subprocess
import sys

from pvrdma_lab.files import image


def run_in_namespace(program: str, *arguments: str) -> str:
    """Runs a Python file in a new namespace, and returns what it prints."""
    image()  # The namespace has no network to fetch it with.
    return subprocess.run(
        ["unshare", "--map-root-user", "--net", sys.executable, program,
         *arguments],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        check=True, text=True, stdout=subprocess.PIPE).stdout


def ip(arguments: str) -> None:
    """Only for a program that run_in_namespace started, as are the next."""
    subprocess.run(["ip", *arguments.split()], check=True)


def add_bridge() -> None:
    ip("link add bridge0 up mtu 9000 type bridge")


def add_tap(name: str, flags: str = "") -> dict[str, str]:
    """Returns the arguments for a guest on it."""
    ip(f"tuntap add {name} mode tap {flags}")
    ip(f"link set {name} up mtu 9000 master bridge0")
    return {"netdev": f"tap,ifname={name},script=no,downscript=no"}
