# SPDX-License-Identifier: GPL-2.0-or-later
"""pvrdma-lab's commands and options. docs/man/pvrdma-lab.1 describes them."""

import argparse
import os
import re
from collections.abc import Callable

from . import commands

MAX_NODES = 32
Parser = argparse.ArgumentParser
# Adds a command, given its name, its action and what it does.
Add = Callable[..., Parser]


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


def add_up_options(up: Parser) -> None:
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
    roots = up.add_mutually_exclusive_group()
    roots.add_argument("--host-root", dest="root", action="store_const",
                       const="/", help="give the nodes this host's files")
    roots.add_argument("--root", metavar="DIR",
                       help="give them this unpacked image's")
    up.add_argument("--kernel", default="6.1",
                    help="6.1, 6.12, newest, or a built kernel tree (6.1)")
    up.add_argument("--devices", type=ranged(int, 1, 2), default=1,
                    metavar="N", help="each node's RDMA devices (1)")
    up.add_argument("--property", action="append", default=[],
                    type=matching(r"[a-z][a-z-]*=.*", "use NAME=VALUE"),
                    metavar="NAME=VALUE", help="give each device this")
    up.add_argument("--logs", metavar="DIR", help="keep the logs there")
    up.add_argument("--cold", action="store_true",
                    help="neither use nor save a saved boot")
    up.add_argument("command", nargs="*", metavar="-- COMMAND",
                    help="run this on the host, then end the lab")


SECONDS = ranged(float, 0.01, 10**6)


def add_session_options(command: Parser) -> Parser:
    command.add_argument("-u", "--user", action="store_true",
                         help="as you, not as root")
    command.add_argument("--here", action="store_true",
                         help="in your current folder")
    command.add_argument("-e", "--env", action="append", default=[],
                         type=matching(r"(?s)\w+(=.*)?", "use NAME[=VALUE]"),
                         metavar="NAME[=VALUE]", help="with this variable")
    return command


def add_json(command: Parser) -> Parser:
    command.add_argument("--json", action="store_true", help="print JSON")
    return command


def add_device(command: Parser) -> Parser:
    command.add_argument("--device", type=ranged(int, 0, 1), metavar="INDEX",
                         help="only the nodes' first (0) or second (1)")
    return command


def add_sessions(add: Add) -> None:
    run = add_session_options(add("run", commands.run,
                                  "run a command in a node"))
    run.add_argument("--timeout", type=SECONDS, metavar="SECONDS",
                     help="end it after this long")
    run.add_argument("-t", "--tty", action="store_true",
                     help="give it a terminal")
    run.add_argument("node", type=int)
    run.add_argument("command", nargs=argparse.REMAINDER)
    add_session_options(add("shell", commands.shell, "open a shell in a node")
                        ).add_argument("node", type=int, nargs="?", default=1)


def add_reports(add: Add) -> None:
    add_json(add("status", commands.status,
                 "list the nodes, or describe one's device")
             ).add_argument("node", type=int, nargs="?")
    add_json(add("why", commands.explain,
                 "give the latest failures and their causes"))
    top = add_json(add("top", commands.watch, "show live rates and errors"))
    top.add_argument("--qmp", action="append", metavar="SOCKET",
                     help="watch this QEMU, not a lab: a path, or HOST:PORT")
    top.add_argument("--interval", type=SECONDS, default=1, metavar="SECONDS",
                     help="between samples (1)")
    top.add_argument("--count", type=ranged(int, 1, 10**9), metavar="N",
                     help="end after this many")
    counters = add_json(add("counters", commands.print_counters,
                            "print the counters"))
    counters.add_argument("node", type=int, nargs="?")
    counters.add_argument("--prometheus", action="store_true",
                          help="print Prometheus's text format")
    counters.add_argument("--reset", action="store_true",
                          help="count the devices' from zero again")
    capture = add("capture", commands.record, "record the switch's frames")
    capture.add_argument("file", help="a pcap file, or - for standard output")
    capture.add_argument("--seconds", type=SECONDS, help="end after this long")
    capture.add_argument("--keep", type=ranged(int, 1, 1 << 20), metavar="MIB",
                         help="past this size, rename it and start again")
    qmp = add("qmp", commands.qmp, "send a command to a node's monitor")
    qmp.add_argument("node", type=int)
    qmp.add_argument("command")
    qmp.add_argument("arguments", nargs="?", default="{}", help="as JSON")


def add_troubles(add: Add) -> None:
    fault = add_device(add_json(add(
        "fault", commands.fault, "add a rule for faults, or list the rules")))
    fault.add_argument("--clear", action="store_true", help="remove them")
    fault.add_argument("node", type=int)
    fault.add_argument("rule", nargs="*", metavar="FAULT KEY=VALUE")
    for name, text in (("crash", "kill a node"),
                       ("reboot", "start a node afresh"),
                       ("pause", "stop a node's clock"),
                       ("resume", "let a paused node go on")):
        add(name, getattr(commands, name), text).add_argument("node", type=int)
    cut = add_device(add("cut", commands.cut,
                         "unplug a node, or part two nodes"))
    cut.add_argument("node", type=int)
    cut.add_argument("other", type=int, nargs="?")
    heal = add_device(add("heal", commands.heal,
                          "undo a cut, or all changes to the links"))
    heal.add_argument("node", type=int, nargs="?")
    heal.add_argument("other", type=int, nargs="?")
    add("partition", commands.partition, "part groups of nodes").add_argument(
        "groups", type=listed(ranged(int, 1, MAX_NODES)), nargs="+",
        metavar="NODES", help="such as 1,2")
    link = add_device(add("link", commands.impair,
                          "change the link between two nodes"))
    link.add_argument("node", type=int)
    link.add_argument("other", type=int)
    link.add_argument("--loss", type=ranged(float, 0, 100), metavar="PERCENT",
                      help="lose this share of RoCE frames")
    link.add_argument("--delay", type=ranged(float, 0, 1000), metavar="MS",
                      help="delay every frame this long")
    link.add_argument("--rate", type=ranged(int, 0, 10**6), metavar="MBIT",
                      help="carry this much a second; 0 for no limit")


def make_parser() -> Parser:
    parser = Parser(
        prog="pvrdma-lab", description="An RDMA cluster on one machine.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, action: Callable[[argparse.Namespace], int | None],
            text: str, of_a_lab: bool = True) -> Parser:
        command = subparsers.add_parser(name, help=text, description=text)
        command.set_defaults(action=action)
        if of_a_lab:
            command.add_argument(
                "--name", default=os.environ.get("PVRDMA_LAB") or "default",
                type=matching(r"[\w-]{1,24}", "use 1-24 letters or digits"),
                help="which lab ($PVRDMA_LAB, or default)")
        return command

    add_up_options(add("up", commands.up, "start a lab"))
    add_sessions(add)
    add_reports(add)
    add_troubles(add)
    add_json(add("migrate", commands.migrate,
                 "move a running node to a new QEMU")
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
