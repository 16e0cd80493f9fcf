# SPDX-License-Identifier: GPL-2.0-or-later
"""The pvrdma-lab command. docs/man/pvrdma-lab.1 describes it."""

import argparse
import os
import re
import signal
import sys
from collections.abc import Callable

from . import commands
from ..errors import LabError
from .lifetime import END_SIGNALS, unwind

MAX_NODES = 32
# As with env and docker, so that a script can tell it from a command's own.
OWN_FAILURE = 125


def ranged(kind: type[int] | type[float], lowest: float,
           highest: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if lowest <= kind(text) <= highest:
                return kind(text)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(
            f"use a number from {lowest} to {highest}")

    return parse


def listed(parse: Callable[[str], object]) -> Callable[[str], list[object]]:
    return lambda text: [parse(each) for each in text.split(",")]


def matching(pattern: str, advice: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(advice)
        return text

    return parse


def add_up_options(up: argparse.ArgumentParser) -> None:
    node = ranged(int, 1, MAX_NODES)
    package = matching(r"[a-z0-9][a-z0-9+.-]+", "use Debian's package names")
    up.add_argument("-n", "--nodes", type=node, default=2, metavar="N",
                    help="how many guests (2)")
    up.add_argument("--soft-roce", type=listed(node), action="extend",
                    default=[], metavar="NODES",
                    help="give these, such as 2,3, Soft-RoCE instead")
    up.add_argument("-p", "--package", type=listed(package), action="extend",
                    default=[], metavar="NAMES",
                    help="add these Debian 12 packages")
    up.add_argument("--loss", type=ranged(float, 0, 100), default=0,
                    metavar="PERCENT", help="lose this share of RoCE frames")
    up.add_argument("--delay", type=ranged(float, 0, 1000), default=0,
                    metavar="MS", help="delay every frame this long")
    up.add_argument("--fabric", action="store_true",
                    help="carry RDMA through shared memory, much faster")
    up.add_argument("--mtu", type=ranged(int, 1280, 9000), default=9000,
                    help="the guests' Ethernet MTU (9000)")
    up.add_argument("--memory", type=ranged(int, 512, 1 << 20), default=1024,
                    metavar="MIB", help="each guest's RAM (1024)")
    up.add_argument("--cpus", type=ranged(int, 1, 64), default=1, metavar="N",
                    help="each guest's processors (1)")
    up.add_argument("--qemu", metavar="PATH",
                    help="run this stock QEMU, with pvrdma-server's devices")
    up.add_argument("--no-share", action="store_true",
                    help="keep the working folder from the guests")
    up.add_argument("command", nargs="*", metavar="-- COMMAND",
                    help="run this on the host, then end the lab")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pvrdma-lab", description="An RDMA cluster on one machine.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    seconds = ranged(float, 0.01, 10**6)

    def add(name: str, action: Callable[[argparse.Namespace], int | None],
            text: str, of_a_lab: bool = True) -> argparse.ArgumentParser:
        command = subparsers.add_parser(name, help=text, description=text)
        command.set_defaults(action=action)
        if of_a_lab:
            command.add_argument(
                "--name", default=os.environ.get("PVRDMA_LAB") or "default",
                type=matching(r"[\w-]{1,24}", "use 1-24 letters or digits"),
                help="which lab ($PVRDMA_LAB, or default)")
        return command

    add_up_options(add("up", commands.up, "start a lab"))
    run = add("run", commands.run, "run a command in a node")
    run.add_argument("node", type=int)
    run.add_argument("command", nargs=argparse.REMAINDER)
    add("shell", commands.shell, "open a shell in a node").add_argument(
        "node", type=int, nargs="?", default=1)
    add("status", commands.status, "list the nodes, or describe one's device"
        ).add_argument("node", type=int, nargs="?")
    top = add("top", commands.watch, "show live rates and errors")
    top.add_argument("--qmp", action="append", metavar="SOCKET",
                     help="watch this QEMU, not a lab: a path, or HOST:PORT")
    top.add_argument("--interval", type=seconds, default=1, metavar="SECONDS",
                     help="between samples (1)")
    top.add_argument("--count", type=ranged(int, 1, 10**9), metavar="N",
                     help="end after this many")
    capture = add("capture", commands.record, "record the switch's frames")
    capture.add_argument("file", help="a pcap file, or - for standard output")
    capture.add_argument("--seconds", type=seconds, help="end after this long")
    add("migrate", commands.migrate, "move a running node to a new QEMU"
        ).add_argument("node", type=int)
    add("down", commands.down, "end a lab")
    add("args", commands.print_arguments,
        "print QEMU's arguments that join your own VM to the lab"
        ).add_argument("number", type=ranged(int, 1, 254), nargs="?",
                       default=101, help="its MAC's last byte (101)")
    add("demo", commands.show_demo,
        "boot two guests and show RDMA between them", of_a_lab=False)
    add("image", commands.print_image,
        "build the guest image and print its folder", of_a_lab=False)
    return parser


def main() -> int:
    arguments = make_parser().parse_args()
    for each in END_SIGNALS:
        # nohup's choice, and a shell's for its background jobs, stand.
        if signal.getsignal(each) != signal.SIG_IGN or each == signal.SIGTERM:
            signal.signal(each, unwind)
    try:
        return int(arguments.action(arguments) or 0)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (LabError, OSError) as error:
        print(f"pvrdma-lab: {error}", file=sys.stderr)
        passes_a_status_on = (commands.up, commands.run, commands.shell)
        return OWN_FAILURE if arguments.action in passes_a_status_on else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
