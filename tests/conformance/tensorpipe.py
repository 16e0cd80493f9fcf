# SPDX-License-Identifier: GPL-2.0-or-later
"""TensorPipe's tests of its ibv transport, in one node."""

from suite import FAIL, PASS, SKIP, Result, Suite, run_alone

SECONDS = 120


class TensorPipe(Suite):
    name = "tensorpipe"
    programs = "/opt/tensorpipe/tests"
    # Each end of a connection has a thread that polls.
    lab_options = {"nodes": 1, "cpus": 2}

    def cases(self):
        """GoogleTest lists each group, and then its tests, indented."""
        cases, group = [], ""
        for line in (self.folder / "cases").read_text().splitlines():
            if line.startswith(" "):
                cases.append(group + line.split()[0])
            elif line.endswith("."):
                group = line
        return cases

    def run(self, lab, case):
        status, output = run_alone(
            lab.nodes[0], f"/opt/tensorpipe/tests --gtest_filter={case}",
            SECONDS)
        if status == 0 and ("[  SKIPPED ]" in output or "DISABLED_" in case):
            return Result(SKIP, output)
        return Result(PASS if status == 0 and "[  PASSED  ] 1 test" in output
                      else FAIL, output)
