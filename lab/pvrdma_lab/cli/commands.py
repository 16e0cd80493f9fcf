# SPDX-License-Identifier: GPL-2.0-or-later
"""What each of pvrdma-lab's commands does with its arguments."""

import dataclasses
import json
import os
import re
import shlex
import socket
import sys
from argparse import Namespace
from contextlib import closing, suppress
from typing import Any

from . import counters, demo, host_command, session, top
from .. import Lab, LabError, Node
from ..api import lifetime
from ..control import Control, lab_name
from ..files import image
from ..guest import network_arguments
from ..options import Options
from ..server import netdev_for
from ..supervisor import lifetime as supervisor


def lab_of(args: Namespace) -> Lab:
    return Lab.attach(args.name)


def node_of(args: Namespace) -> Node:
    return lab_of(args).node(args.node)


def up(args: Namespace) -> int:
    options = {each.name: value for each in dataclasses.fields(Options)
               if (value := getattr(args, each.name, None)) is not None}
    with closing(Lab(name=lab_name(args.name), **options)) as lab:
        if args.command:
            return host_command.run(lab, args.command, args.logs)
        lab.detach()
        print_nodes(lab)
    return 0


def supervise(args: Namespace) -> None:
    supervisor.supervise(Control(args.name),
                         socket.socket(fileno=args.starter))


def chosen_environment(choices: list[str]) -> dict[str, str]:
    """Each is NAME=VALUE, or a name whose value is the caller's, if any."""
    found = {}
    for name, equals, value in (each.partition("=") for each in choices):
        if equals or name in os.environ:
            found[name] = value if equals else os.environ[name]
    return found


def session_options(args: Namespace, node: Node) -> dict[str, Any]:
    return {"user": args.user, "env": chosen_environment(args.env),
            "cwd": node.path(".") if args.here else None,
            "stdout": None, "stderr": None}


def run(args: Namespace) -> int:
    words = args.command[args.command[:1] == ["--"]:]
    if not words:
        raise LabError("run needs a command, after the node's number")
    node = node_of(args)
    # One word is a line of shell.
    return session.run(node, words if words[1:] else words[0] or ":", args.tty,
                       args.timeout, session_options(args, node))


def shell(args: Namespace) -> int:
    node = node_of(args)
    return session.run(node, 'exec "$0"', os.isatty(session.STDIN), None,
                       session_options(args, node))


def pair(args: Namespace) -> int:
    lab = lab_of(args)
    done = lab.pair(args.server, args.server_command, args.client,
                    args.client_command, port=args.port, timeout=args.timeout,
                    stop_server=args.stop_server, check=False,
                    **session_options(args, lab.node(args.server)))
    if done.returncode:
        print(f"pvrdma-lab: {done.failure}", file=sys.stderr)
    return done.returncode


def report(args: Namespace, found: Any, text: str) -> None:
    print(json.dumps(found, indent=2) + "\n" if args.json else text, end="")


def print_nodes(running: Lab) -> None:
    lab = running.status()
    row = "{:5} {:8} {:10} {:12} {:6} {:8} {:9} {}"
    print(row.format("NODE", "STATE", "RDMA", "ADDRESS", "ACCEL", "PID",
                     "PROVIDER", "LOG"))
    for node in lab["nodes"]:
        print(row.format(
            str(node["node"]), node["state"],
            "pvrdma" if node["has_device"] else "Soft-RoCE", node["address"],
            lab["accelerator"], str(node["pid"]), node["provider"],
            node["log"]))
    for link in lab["links"]:
        print(link["text"])


def status(args: Namespace) -> None:
    if args.json:
        report(args, lab_of(args).status() if args.node is None
               else node_of(args).status(), "")
    elif args.node is None:
        print_nodes(lab_of(args))
    else:
        text = node_of(args).qmp("human-monitor-command",
                                 **{"command-line": "info rdma"})
        print(text.replace("\r", ""), end="")


def watch(args: Namespace) -> None:
    if args.qmp:
        monitors = {each: top.connect(each) for each in args.qmp}
    else:
        monitors = {node.name: node.qmp for node in lab_of(args).nodes}
    top.show(monitors, args.interval, args.count, args.json)


def record(args: Namespace) -> None:
    """An interruption ends it too, with a whole file."""
    with lab_of(args).capture(
            sys.stdout.buffer if args.file == "-" else args.file,
            snaplen=args.snaplen, keep=args.keep) as capture:
        with suppress(KeyboardInterrupt):
            print("Capturing; press Ctrl-C to end", file=sys.stderr)
            capture.wait(args.seconds)


def migrate(args: Namespace) -> None:
    downtime = node_of(args).migrate()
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
    print(json.dumps(node_of(args).qmp(args.command, **arguments), indent=2))


def print_counters(args: Namespace) -> None:
    found = (lab_of(args).counters(args.reset) if args.node is None else
             {f"node{args.node}": node_of(args).counters(args.reset)})
    if not args.reset:
        report(args, found, (counters.as_prometheus if args.prometheus
                             else counters.as_text)(found))


def mark(args: Namespace) -> None:
    print(lab_of(args).mark())


def explain(args: Namespace) -> None:
    why = lab_of(args).why(args.since)
    report(args, dataclasses.asdict(why), str(why))


def fault(args: Namespace) -> None:
    node, text = node_of(args), " ".join(args.rule)
    numbers = [*map(int, re.findall(r"\d{1,20}", text))] if (
        args.clear and re.fullmatch(r"\d[\d,\s]*", text)) else []
    old = node.faults(*numbers, device=args.device)
    if args.rule and not numbers:
        # First, so that the old rules stay if the new one is refused.
        node.fault(text, device=args.device)
    if args.clear:
        old.remove()
    elif not args.rule:
        rules = old.query()
        report(args, rules, "".join(
            f"{rule['id']} rule {rule['rule']}: {rule['hits']} hits in "
            f"{rule['seen']} matches: {rule['fault']} {rule['arguments']}\n"
            for rule in rules))


def crash(args: Namespace) -> None:
    node_of(args).crash()


def reboot(args: Namespace) -> None:
    node_of(args).reboot()


def pause(args: Namespace) -> None:
    node_of(args).pause()


def resume(args: Namespace) -> None:
    node_of(args).resume()


def cut(args: Namespace) -> None:
    lab_of(args).cut(args.node, args.other, device=args.device)


def heal(args: Namespace) -> None:
    lab_of(args).heal(args.node, args.other, device=args.device)


def impair(args: Namespace) -> None:
    lab_of(args).link(args.node, args.other, loss=args.loss, delay=args.delay,
                      rate=args.rate, device=args.device)


def partition(args: Namespace) -> None:
    lab_of(args).partition(*args.groups)


def down(args: Namespace) -> None:
    lifetime.down(Control(args.name))


def print_arguments(args: Namespace) -> None:
    """Without a lab, the VM waits for one."""
    try:
        lab = lab_of(args).status()
    except LabError:
        lab = {"device": "pvrdma", "nodes": []}
    if args.number <= len(lab["nodes"]):
        raise LabError(f"node {args.number} exists: choose a higher number")
    netdev = netdev_for(Control(args.name).folder / "switch")
    print(shlex.join(network_arguments(
        args.number, f"{netdev},reconnect-ms=1000", lab["device"])))


def show_demo(_: Namespace) -> None:
    demo.run()


def print_image(_: Namespace) -> None:
    print(image())
