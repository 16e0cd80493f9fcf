# SPDX-License-Identifier: GPL-2.0-or-later
"""What each of pvrdma-lab's commands does with its arguments."""

import json
import os
import shlex
import shutil
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from . import capture, counters, demo, faults, lifetime, session, top, why
from .control import ask, lab_folder
from ..errors import LabError
from ..files import image
from ..guest import network_arguments
from .plan import Plan, check_root
from ..server import netdev_for


def up(args: Namespace) -> int:
    if any(not 1 <= node <= args.nodes for node in args.soft_roce):
        raise LabError(f"--soft-roce needs nodes from 1 to {args.nodes}")
    if args.fabric and (args.loss or args.delay):
        raise LabError("--fabric goes around the switch, which makes the loss "
                       "and delay: leave one or the other out")
    faults.with_addresses(args.properties.get("faults", ""), args.nodes, 0)
    root = args.root and Path(args.root).resolve()
    if root and args.package:
        raise LabError("-p adds to the lab's own root: install the packages "
                       f"in {root} instead")
    if root and (warning := check_root(root, args.provider)):
        print(f"pvrdma-lab: {warning}", file=sys.stderr)
    if args.logs:
        Path(args.logs).mkdir(parents=True, exist_ok=True)
    plan = Plan(
        nodes=args.nodes, soft_roce=args.soft_roce,
        packages=sorted(set(args.package)), root=root, kernel=args.kernel,
        share=None if args.no_share else Path.cwd(), fabric=args.fabric,
        properties=args.properties, provider=args.provider,
        devices=args.devices, loss=args.loss / 100, delay_ms=args.delay,
        mtu=args.mtu, mebibytes=args.memory, cpus=args.cpus, cold=args.cold,
        qemu=args.qemu and Path(shutil.which(args.qemu) or args.qemu
                                ).absolute(),
        logs=args.logs and Path(args.logs).resolve())
    status = lifetime.up(args.name, plan, args.command)
    if not args.command:
        print_nodes(args.name)
    return status


def chosen_environment(choices: list[str]) -> dict[str, str]:
    """Each is NAME=VALUE, or a name whose value is the caller's, if any."""
    found = {}
    for name, equals, value in (each.partition("=") for each in choices):
        if equals or name in os.environ:
            found[name] = value if equals else os.environ[name]
    return found


def run(args: Namespace) -> int:
    words = args.command[args.command[:1] == ["--"]:]
    if not words:
        raise LabError("run needs a command, after the node's number")
    return session.run(args.name, args.node, session.Request(
        words, args.user, args.here, chosen_environment(args.env),
        args.timeout, args.tty))


def shell(args: Namespace) -> int:
    return session.run(args.name, args.node, session.Request(
        [], args.user, args.here, chosen_environment(args.env),
        on_terminal=os.isatty(session.STDIN)))


def report(args: Namespace, found: Any, text: str) -> None:
    print(json.dumps(found, indent=2) + "\n" if args.json else text, end="")


def print_nodes(name: str) -> None:
    lab = ask(name, "status")
    row = "{:5} {:8} {:10} {:12} {:6} {:8} {:9} {}"
    print(row.format("NODE", "STATE", "RDMA", "ADDRESS", "ACCEL", "PID",
                     "PROVIDER", "LOG"))
    for node in lab["nodes"]:
        print(row.format(
            str(node["node"]), node["state"],
            "pvrdma" if node["has_device"] else "Soft-RoCE", node["address"],
            lab["accelerator"], str(node["pid"]), node["provider"],
            node["log"]))


def monitor_of(name: str, node: int) -> top.Execute:
    def execute(command: str, /, **arguments: Any) -> Any:
        return ask(name, "qmp", node=node, command=command,
                   arguments=arguments)

    return execute


def status(args: Namespace) -> None:
    if args.json:
        report(args, ask(args.name, "status") if args.node is None else
               monitor_of(args.name, args.node)("query-rdma"), "")
    elif args.node is None:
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
                    for node in ask(args.name, "status")["nodes"]}
    top.show(monitors, args.interval, args.count, args.json)


def record(args: Namespace) -> None:
    if "fabric=" in ask(args.name, "status")["device"]:
        print("pvrdma-lab: with --fabric, RDMA between pvrdma nodes does not "
              "pass the switch, and is not captured", file=sys.stderr)
    if args.keep and args.file == "-":
        raise LabError("--keep needs a file")
    if args.keep:
        capture.capture(lab_folder(args.name), capture.Latest(
            Path(args.file), args.keep << 20), args.seconds)
        return
    with sys.stdout.buffer if args.file == "-" else open(args.file,
                                                         "wb") as file:
        capture.capture(lab_folder(args.name), file, args.seconds)


def migrate(args: Namespace) -> None:
    downtime = ask(args.name, "migrate", node=args.node)
    report(args, {"downtime_ms": downtime},
           f"Node {args.node} has moved to a new QEMU. It stood still for "
           f"{downtime} ms.\n")


def qmp(args: Namespace) -> None:
    try:
        arguments = json.loads(args.arguments)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise LabError("the arguments must be a JSON object")
    print(json.dumps(monitor_of(args.name, args.node)(args.command,
                                                      **arguments), indent=2))


def print_counters(args: Namespace) -> None:
    found = counters.collect(args.name, args.node, args.reset)
    if not args.reset:
        report(args, found, (counters.as_prometheus if args.prometheus
                             else counters.as_text)(found))


def explain(args: Namespace) -> None:
    found = why.collect(args.name)
    report(args, found, why.as_text(found))


def fault(args: Namespace) -> None:
    execute, lab = monitor_of(args.name, args.node), ask(args.name, "status")
    rules = execute("query-rdma-faults")
    devices = lab["nodes"][args.node - 1]["devices"]
    chosen = {name: index for index, name in enumerate(devices)
              if args.device in (None, index)}
    if not chosen:
        raise LabError(f"node {args.node} has no such pvrdma device")
    rules = [rule for rule in rules if rule["id"] in chosen]
    if args.rule or args.clear:
        faults.change(execute, chosen, len(lab["nodes"]), args.rule,
                      rules if args.clear else None)
    else:
        report(args, rules, "".join(f"{faults.describe(rule)}\n"
                                    for rule in rules))


def crash(args: Namespace) -> None:
    ask(args.name, "crash", node=args.node)


def reboot(args: Namespace) -> None:
    ask(args.name, "reboot", node=args.node)


def pause(args: Namespace) -> None:
    monitor_of(args.name, args.node)("stop")


def resume(args: Namespace) -> None:
    monitor_of(args.name, args.node)("cont")


def change_link(args: Namespace, settings: dict[str, Any]) -> None:
    ask(args.name, "link", device=args.device, settings=settings,
        nodes=[each for each in (args.node, args.other) if each is not None])


def cut(args: Namespace) -> None:
    change_link(args, {"cut": True})


def heal(args: Namespace) -> None:
    change_link(args, {"cut": False})


def impair(args: Namespace) -> None:
    settings = {"loss": args.loss and args.loss / 100, "delay-ms": args.delay,
                "mbit": args.rate}
    change_link(args, {key: value for key, value in settings.items()
                       if value is not None})


def partition(args: Namespace) -> None:
    ask(args.name, "partition", groups=args.groups)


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
