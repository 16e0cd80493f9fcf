# SPDX-License-Identifier: GPL-2.0-or-later
"""What the runner needs from a suite, and what the suites share."""

import subprocess
import time
from dataclasses import dataclass

from pvrdma_lab import LabError
from pvrdma_lab.files import cached_folder

PASS, FAIL, SKIP = "pass", "fail", "skip"
# The status that timeout(1) gives.
TIMED_OUT = 124
PROVIDERS = "/usr/lib/*/libibverbs/lib{rxe,vmw_pvrdma}-*"


@dataclass
class Result:
    outcome: str
    output: str


class Suite:
    name = ""
    lab_options = {"nodes": 2}
    # In the nodes, with wildcards: those that most cases load.
    programs = ""

    def __init__(self):
        self.root = cached_folder("tests/conformance/build.sh", self.name)
        self.folder = self.root / "opt" / self.name

    def prepare(self, lab, device):
        """Has each node take its own copy of the programs and libraries.

        A node reads its root's other files afresh for each command.
        Soft-RoCE sends a READ's data in one burst and recovers badly from
        loss, so its NIC gets the longest receive ring.
        """
        script = f"""set -- /bin/bash {self.programs} {PROVIDERS}
            touch -c "$@" $(ldd "$@" | grep -o '/[^ :]*' | sort -u)"""
        if device == "rxe":
            script += " && ethtool -G eth0 rx 4096"
        statuses, output = finish([start(node, script) for node in lab.nodes],
                                  120)
        if any(statuses):
            raise LabError(output)

    def cases(self):
        """Their names, in the order in which they run."""
        raise NotImplementedError

    def run(self, lab, case):
        """Returns a Result, and leaves no program of the case running."""
        raise NotImplementedError


def start(node, command, **options):
    return node.start(command, stdin=subprocess.DEVNULL,
                      stderr=subprocess.STDOUT, **options)


def finish(processes, seconds):
    """Their statuses and output. One's failure leaves the others 3 seconds."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and any(
            each.poll() is None for each in processes):
        if any(each.poll() for each in processes):
            deadline = min(deadline, time.monotonic() + 3)
        time.sleep(0.02)
    statuses = [TIMED_OUT if each.poll() is None else each.poll()
                for each in processes]
    for each in processes:
        each.kill()
        each.stop()
    return statuses, "".join(
        f"--- {each.node_name}: {each.args}: status {status}\n"
        f"{each.stdout.read()}" for each, status in zip(processes, statuses))


def run_alone(node, command, seconds, **options):
    (status,), output = finish([start(node, command, **options)], seconds)
    return status, output


def run_pair(lab, server_command, client_commands, seconds, preloaded=()):
    """Unlike Lab.pair(), this runs the clients even if the server has ended.

    A suite tells a skip from a failure by the statuses of both ends.
    """
    def preloading(*names):
        return {"LD_PRELOAD": " ".join(f"/opt/preload/{name}"
                                       for name in names)}

    server = start(lab.nodes[0], server_command,
                   env=preloading("announce-listen", *preloaded))
    deadline = time.monotonic() + seconds
    while ("[listening]" not in server.tail and server.poll() is None
           and time.monotonic() < deadline):
        time.sleep(0.02)
    return finish([server, *(
        start(lab.nodes[1], command, env=preloading(*preloaded))
        for command in client_commands)], seconds)
