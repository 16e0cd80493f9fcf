# SPDX-License-Identifier: GPL-2.0-or-later
"""pvrdma-lab's commands and options. docs/man/pvrdma-lab.1 describes them."""

import argparse
import re
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from . import commands
from .. import options
from ..control import lab_name
from ..errors import LabError
from ..files import SERVER

Parser = argparse.ArgumentParser
# Adds a command, given its name, its action and what it does.
Add = Callable[..., Parser]


class PrintVersion(argparse.Action):
    """The lab has the version of the server that it comes with."""

    def __call__(self, parser: Parser, *_: Any, **__: Any) -> None:
        print(parser.prog, subprocess.check_output(
            [SERVER, "--version"], text=True).split()[-1])
        parser.exit()


def checked(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """One of the API's checks, as a type for argparse."""
    def check(text: str) -> Any:
        try:
            return parse(text)
        except LabError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return check


def limited(name: str) -> Callable[[str], Any]:
    return checked(partial(options.number, name))


def listed(parse: Callable[[str], object]) -> Callable[[str], Any]:
    return checked(lambda text: [*map(parse, options.listed(text))])


node_number, path = checked(options.node_number), checked(options.path)


def ranged(kind: type[int] | type[float], lowest: float,
           highest: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if lowest <= kind(text) <= highest:
                return kind(text)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(
            f"'{text}' is not a {'whole ' * (kind is int)}number from "
            f"{lowest} to {highest}")

    return parse


def monitor_address(text: str) -> str:
    """The resolver would keep the low 16 bits of a port."""
    if found := re.fullmatch(r"[^/]+:(\d+)", text):
        options.number("port", found[1])
    return options.path(text)


def device_property(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise LabError("use NAME=VALUE")
    return options.device_property(name, value)


class AddProperty(argparse.Action):
    """The last value counts, as in QEMU, but rules for faults add up."""

    def __call__(self, parser: Parser, namespace: argparse.Namespace,
                 values: Any, option_string: str | None = None) -> None:
        name, value = values
        if name == "faults" and name in namespace.properties:
            value = f"{namespace.properties[name]}; {value}"
        namespace.properties = namespace.properties | {name: value}


def matching(pattern: str, advice: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(advice)
        return text

    return parse


def add_up_options(up: Parser) -> None:
    up.add_argument("-n", "--nodes", type=limited("nodes"),
                    metavar="N", help="how many guests (2)")
    up.add_argument("--soft-roce", type=listed(node_number), action="extend",
                    default=[], metavar="NODES",
                    help="give these, such as 2,3, Soft-RoCE instead")
    up.add_argument("-p", "--package", type=listed(options.package),
                    action="extend", dest="packages", default=[],
                    metavar="NAMES",
                    help="add these Debian 12 packages")
    up.add_argument("--loss", type=limited("loss"),
                    metavar="PERCENT", help="lose this share of RoCE frames")
    up.add_argument("--delay", type=limited("delay"),
                    metavar="MS", help="delay every frame this long")
    up.add_argument("--fabric", action="store_true",
                    help="carry RDMA through shared memory, much faster")
    up.add_argument("--mtu", type=limited("mtu"),
                    help="the guests' Ethernet MTU (9000)")
    up.add_argument("--memory", type=limited("memory"),
                    metavar="MIB", help="each guest's RAM (1024)")
    up.add_argument("--cpus", type=limited("cpus"), metavar="N",
                    help="each guest's processors (1)")
    up.add_argument("--accel", choices=options.CHOICES["accel"],
                    type=checked(partial(options.choice, "accel")),
                    help="tcg emulates, even where there is KVM; tcg-single "
                         "with one thread for a node's processors (auto)")
    up.add_argument("--qemu", type=path, metavar="PATH",
                    help="run this stock QEMU, with pvrdma-server's devices")
    up.add_argument("--no-share", dest="share", action="store_false",
                    help="keep the working folder from the guests")
    roots = up.add_mutually_exclusive_group()
    roots.add_argument("--host-root", dest="root", action="store_const",
                       const="/", help="give the nodes this host's files")
    roots.add_argument("--root", type=path, metavar="DIR",
                       help="give them this unpacked image's")
    up.add_argument("--kernel", type=path,
                    help="6.1, 6.12, newest, or a built kernel tree (6.1)")
    up.add_argument("--provider", choices=options.CHOICES["provider"],
                    type=checked(partial(options.choice, "provider")),
                    help="every verb, or only an unmodified guest's "
                         "(extended)")
    up.add_argument("--devices", type=limited("devices"),
                    metavar="N", help="each node's RDMA devices (1)")
    up.add_argument("--property", type=checked(device_property),
                    action=AddProperty, dest="properties", default={},
                    metavar="NAME=VALUE", help="give each device this")
    up.add_argument("--logs", type=path, metavar="DIR",
                    help="keep the logs there")
    up.add_argument("--cold", action="store_true",
                    help="neither use nor save a saved boot")
    up.add_argument("--allow-oops", action="store_true",
                    help="a node's oops does not fail the command")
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
    command.add_argument("--device", type=limited("device"), metavar="INDEX",
                         help="only the nodes' first (0) or second (1)")
    return command


def add_run_options(run: Parser) -> Parser:
    add_session_options(run)
    run.add_argument("--timeout", type=SECONDS, metavar="SECONDS",
                     help="end it after this long")
    run.add_argument("-t", "--tty", action="store_true",
                     help="give it a terminal")
    return run


def add_sessions(add: Add) -> None:
    run = add_run_options(add("run", commands.run, "run a command in a node"))
    run.add_argument("node", type=node_number)
    run.add_argument("command", nargs=argparse.REMAINDER)
    add_session_options(add("shell", commands.shell, "open a shell in a node")
                        ).add_argument("node", type=node_number, nargs="?",
                                       default=1)
    pair = add_session_options(add("pair", commands.pair,
                                   "run a server, and then its client"))
    for end in ("server", "client"):
        pair.add_argument(end, type=node_number, help="its node")
        pair.add_argument(f"{end}_command", help="a line of shell")
    pair.add_argument("--port", type=limited("port"),
                      help="where the server listens (anywhere)")
    pair.add_argument("--timeout", type=SECONDS, metavar="SECONDS",
                      help="end the client after this long")
    pair.add_argument("--stop-server", action="store_true",
                      help="end the server once the client has ended")


def add_reports(add: Add) -> None:
    add_json(add("status", commands.status,
                 "list the nodes, or describe one's device")
             ).add_argument("node", type=node_number, nargs="?")
    add_json(add("why", commands.explain,
                 "give the latest failures and their causes")
             ).add_argument("--since", type=ranged(float, 0, 10**11),
                            default=0, metavar="TIME",
                            help="only those after a mark, or a Unix time")
    add("mark", commands.mark, "print a time for why --since")
    top = add_json(add("top", commands.watch, "show live rates and errors"))
    top.add_argument("--qmp", type=checked(monitor_address),
                     action="append", metavar="SOCKET",
                     help="watch this QEMU, not a lab: a path, or HOST:PORT")
    top.add_argument("--interval", type=SECONDS, default=1, metavar="SECONDS",
                     help="between samples (1)")
    top.add_argument("--count", type=ranged(int, 1, 10**9), metavar="N",
                     help="end after this many")
    counters = add("counters", commands.print_counters, "print the counters")
    counters.add_argument("node", type=node_number, nargs="?")
    formats = counters.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--prometheus", action="store_true",
                         help="print Prometheus's text format")
    counters.add_argument("--reset", action="store_true",
                          help="count the devices' from zero again")
    capture = add("capture", commands.record, "record the switch's frames")
    capture.add_argument("file", type=path,
                         help="a pcap file, or - for standard output")
    capture.add_argument("--seconds", type=SECONDS, help="end after this long")
    capture.add_argument("--keep", type=limited("keep"), metavar="MIB",
                         help="past this size, rename it and start again")
    capture.add_argument("--snaplen", type=limited("snaplen"), metavar="BYTES",
                         help="keep only this much of each frame")
    qmp = add("qmp", commands.qmp, "send a command to a node's monitor")
    qmp.add_argument("node", type=node_number)
    qmp.add_argument("command")
    qmp.add_argument("arguments", nargs="?", default="{}", help="as JSON")


def add_troubles(add: Add) -> None:
    fault = add_device(add_json(add(
        "fault", commands.fault, "add a rule for faults, or list the rules")))
    fault.add_argument("--clear", action="store_true",
                       help="remove them, or those whose numbers follow")
    fault.add_argument("node", type=node_number)
    fault.add_argument("rule", nargs="*", default=[],
                       metavar="FAULT KEY=VALUE")
    for name, text in (("crash", "kill a node"),
                       ("reboot", "start a node afresh"),
                       ("pause", "stop a node's clock"),
                       ("resume", "let a paused node go on")):
        add(name, getattr(commands, name), text).add_argument(
            "node", type=node_number)
    cut = add_device(add("cut", commands.cut,
                         "unplug a node, or part two nodes"))
    cut.add_argument("node", type=node_number)
    cut.add_argument("other", type=node_number, nargs="?")
    heal = add_device(add("heal", commands.heal,
                          "undo a cut, or all changes to the links"))
    heal.add_argument("node", type=node_number, nargs="?")
    heal.add_argument("other", type=node_number, nargs="?")
    add("partition", commands.partition, "part groups of nodes").add_argument(
        "groups", type=listed(node_number), nargs="+",
        metavar="NODES", help="such as 1,2")
    link = add_device(add("link", commands.impair,
                          "change the link between two nodes"))
    link.add_argument("node", type=node_number)
    link.add_argument("other", type=node_number)
    link.add_argument("--loss", type=limited("loss"), metavar="PERCENT",
                      help="lose this share of RoCE frames")
    link.add_argument("--delay", type=limited("delay"), metavar="MS",
                      help="delay every frame this long")
    link.add_argument("--rate", type=limited("rate"), metavar="MBIT",
                      help="carry this much a second; 0 for no limit")


def add_name(command: Parser) -> Parser:
    command.add_argument(
        "--name", type=checked(lab_name),
        help="which lab ($PVRDMA_LAB, or default)")
    return command


def make_parsers() -> tuple[Parser, dict[str, Parser]]:
    """The program's, and each command's."""
    parser = Parser(
        prog="pvrdma-lab", description="An RDMA cluster on one machine.")
    parser.add_argument("--version", action=PrintVersion, nargs=0,
                        help="print the version")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, action: Callable[[argparse.Namespace], int | None],
            text: str, of_a_lab: bool = True) -> Parser:
        command = subparsers.add_parser(name, help=text, description=text)
        command.set_defaults(action=action)
        return add_name(command) if of_a_lab else command

    add_up_options(add("up", commands.up, "start a lab"))
    add_sessions(add)
    add_reports(add)
    add_troubles(add)
    add_json(add("migrate", commands.migrate,
                 "move a running node to a new QEMU")
             ).add_argument("node", type=node_number)
    add("down", commands.down, "end a lab")
    add("args", commands.print_arguments,
        "print QEMU's arguments that join your own VM to the lab"
        ).add_argument("number", type=ranged(int, 1, 254), nargs="?",
                       default=101, help="its MAC's last byte (101)")
    add("demo", commands.show_demo,
        "boot two guests and show RDMA between them", of_a_lab=False)
    add("image", commands.print_image,
        "build the guest image and print its folder", of_a_lab=False)
    # The API starts this one. Without a help text, it is not listed.
    supervise = add_name(subparsers.add_parser("supervise"))
    supervise.add_argument("starter", type=int)
    supervise.set_defaults(action=commands.supervise)
    return parser, subparsers.choices


def parse_arguments() -> argparse.Namespace:
    """A command's options may come before, between or after its arguments."""
    parser, parsers = make_parsers()
    name, *words = sys.argv[1:] or [""]
    if name not in parsers:
        if name.startswith("--name"):
            parser.error("--name goes after the command")
        return parser.parse_args()
    if name not in ("run", "up"):
        return parsers[name].parse_intermixed_args(words)
    # These two end in the user's own command, which never starts with "-".
    args = parsers[name].parse_args(words)
    if args.command and args.command[0].startswith("-"):
        if name == "up":
            parsers[name].error(f"'{args.command[0]}' is not an option: give "
                                "an option and its value as two arguments")
        rest = add_name(add_run_options(Parser(prog=parsers[name].prog)))
        rest.add_argument("command", nargs=argparse.REMAINDER)
        rest.parse_args(args.command, args)
    return args
