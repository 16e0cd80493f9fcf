# SPDX-License-Identifier: GPL-2.0-or-later
"""rdma-core's tests, in one node."""

import json
from pathlib import Path

from pvrdma_lab import LabError
from suite import Result, Suite

SERVER = Path(__file__).with_name("rdma_core_server.py")


class RdmaCore(Suite):
    name = "rdma-core"
    lab_options = {"nodes": 1}
    server = None

    def cases(self):
        return [name.removeprefix("tests.") for name in dict.fromkeys(
            (self.folder / "cases").read_text().split())]

    def run(self, lab, case):
        if not self.server or self.server.poll() is not None:
            self.server = lab.nodes[0].start(
                ["python3", "-c", SERVER.read_text(), "--gid", "1"],
                cwd="/opt/rdma-core")
        print(f"tests.{case}", file=self.server.stdin, flush=True)
        answer = self.server.stdout.readline()
        if not answer:
            raise LabError(f"the tests' server ended:\n{self.server.tail}")
        return Result(*json.loads(answer))
