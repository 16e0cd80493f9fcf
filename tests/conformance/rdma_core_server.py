# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs in a node: reads names of rdma-core's tests, and answers in JSON.

An emulated node takes seconds to import the tests, so this does that once,
and forks for each test.
"""

import functools
import importlib
import json
import os
import random
import signal
import sys
import tempfile
import unittest

SECONDS = 90
OUTCOMES = {0: "pass", 77: "skip"}


def run_test(name):
    random.seed(name)
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromName(name).run(result)
    for _, text in result.skipped + result.failures + result.errors:
        print(text, flush=True)
    return 1 if not result.wasSuccessful() else 77 if result.skipped else 0


def run_in_child(name, output):
    child = os.fork()
    if not child:
        os.setpgid(0, 0)
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
        signal.alarm(SECONDS)
        os._exit(run_test(name))
    # The test's own children end with it, while its group still exists.
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    os.killpg(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def look_up_address_once(case_class):
    """Each test would otherwise run two programs to find the same answer."""
    device, = os.listdir("/sys/class/infiniband")
    for name in ("get_net_name", "get_ip_mac_address"):
        setattr(case_class, name,
                staticmethod(functools.cache(getattr(case_class, name))))
    case_class.get_ip_mac_address(case_class.get_net_name(device, 1))


def main():
    sys.path.append("tests")
    tests = importlib.import_module("tests")
    tests.parser.parse_args()
    look_up_address_once(tests.base.RDMATestCase)
    for line in sys.stdin:
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            status = run_in_child(line.strip(), output)
            output.seek(0)
            print(json.dumps([OUTCOMES.get(status, "fail"),
                              f"{output.read()}status {status}\n"]),
                  flush=True)


main()
