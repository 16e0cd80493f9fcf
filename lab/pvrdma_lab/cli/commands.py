# SPDX-License-Identifier: GPL-2.0-or-later
"""What each of pvrdma-lab's commands does with its arguments."""

import shlex
import shutil
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from . import capture, demo, lifetime, session, top
from .control import ask, lab_folder
from ..errors import LabError
from ..files import image
from ..guest import network_arguments
from ..server import netdev_for
from .supervisor import Plan


def up(args: Namespace) -> int:
    if any(node > args.nodes for node in args.soft_roce):
        raise LabError(f"--soft-roce needs nodes from 1 to {args.nodes}")
    if args.fabric and (args.loss or args.delay):
        raise LabError("--fabric goes around the switch, which makes the loss "
                       "and delay: leave one or the other out")
    plan = Plan(args.nodes, args.soft_roce, sorted(set(args.package)),
                None if args.no_share else Path.cwd(), args.fabric,
                args.loss / 100, args.delay / 1000,
                args.mtu, args.memory, args.cpus,
                args.qemu and Path(shutil.which(args.qemu) or args.qemu
                                   ).absolute())
    status = lifetime.up(args.name, plan, args.command)
    if not args.command:
        print_nodes(args.name)
    return status


def run(args: Namespace) -> int:
    words = args.command[args.command[:1] == ["--"]:]
    if not words:
        raise LabError("run needs a command, after the node's number")
    return session.run(args.name, args.node, words)


def shell(args: Namespace) -> int:
    return session.run(args.name, args.node, [])


def print_nodes(name: str) -> None:
    lab = ask(name, "status")
    row = "{:5} {:8} {:10} {:12} {:6} {:8} {}"
    print(row.format("NODE", "STATE", "RDMA", "ADDRESS", "ACCEL", "PID",
                     "LOG"))
    for node in lab["nodes"]:
        print(row.format(
            str(node["node"]), "running" if node["running"] else "stopped",
            "pvrdma" if node["has_device"] else "Soft-RoCE", node["address"],
            lab["accelerator"], str(node["pid"]), node["log"]))


def monitor_of(name: str, node: int) -> top.Execute:
    def execute(command: str, **arguments: Any) -> Any:
        return ask(name, "qmp", node=node, command=command,
                   arguments=arguments)

    return execute


def status(args: Namespace) -> None:
    if args.node is None:
        print_nodes(args.name)
    else:
        text = monitor_of(args.name, args.node)(
            "human-monitor-command", **{"command-line": "info rdma"})
        print(text.replace("\r", ""), end="")


def watch(args: Namespace) -> None:
    if args.qmp:
        monitors = {each: top.connect(each) for each in args.qmp}
    else:
        monitors = {f"node{node['node']}": monitor_of(args.name, node["node"])
                    for node in ask(args.name, "status")["nodes"]
                    if node["running"]}
    top.show(monitors, args.interval, args.count)


def record(args: Namespace) -> None:
    if "fabric=" in ask(args.name, "status")["device"]:
        print("pvrdma-lab: with --fabric, RDMA between pvrdma nodes does not "
              "pass the switch, and is not captured", file=sys.stderr)
    with sys.stdout.buffer if args.file == "-" else open(args.file,
                                                         "wb") as file:
        capture.capture(lab_folder(args.name), file, args.seconds)


def migrate(args: Namespace) -> None:
    downtime = ask(args.name, "migrate", node=args.node)
    print(f"Node {args.node} has moved to a new QEMU. It stood still for "
          f"{downtime} ms.")


def down(args: Namespace) -> None:
    lifetime.down(args.name)


def print_arguments(args: Namespace) -> None:
    """Without a lab, the VM waits for one."""
    try:
        lab = ask(args.name, "status")
    except LabError:
        lab = {"device": "pvrdma", "nodes": []}
    if args.number <= len(lab["nodes"]):
        raise LabError(f"node {args.number} exists: choose a higher number")
    netdev = netdev_for(lab_folder(args.name) / "switch")
    print(shlex.join(network_arguments(
        args.number, f"{netdev},reconnect-ms=1000", lab["device"])))


def show_demo(_: Namespace) -> None:
    demo.run()


def print_image(_: Namespace) -> None:
    print(image())
