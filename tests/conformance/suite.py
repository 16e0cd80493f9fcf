# SPDX-License-Identifier: GPL-2.0-or-later
"""What the runner needs from a suite, and what the suites share."""

import subprocess
import time
from dataclasses import dataclass

from pvrdma_lab.files import cached_folder

PASS, FAIL, SKIP = "pass", "fail", "skip"
# The status that timeout(1) gives.
TIMED_OUT = 124


@dataclass
class Result:
    outcome: str
    output: str


class Suite:
    name = ""
    lab_options = {"nodes": 2}

    def __init__(self):
        self.root = cached_folder("tests/conformance/build.sh", self.name)
        self.folder = self.root / "opt" / self.name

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


def run_pair(lab, server_command, client_commands, seconds, port="",
             **options):
    """Unlike Lab.pair(), this runs the clients even if the server has ended.

    A suite tells a skip from a failure by the statuses of both ends.
    """
    server = start(lab.nodes[0], server_command, **options)
    with start(lab.nodes[0], f"lab-await-listener --timeout {seconds} {port}"
               ) as waiter:
        while waiter.poll() is None and server.poll() is None:
            time.sleep(0.02)
    return finish([server, *(start(lab.nodes[1], command, **options)
                             for command in client_commands)], seconds)
