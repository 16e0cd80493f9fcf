#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs rdma-core's own tests, and prints each one's outcome as JSON."""

import json
import random
import re
import sys
import unittest
from pathlib import Path

# These only find out, slowly, that the device is not theirs.
OTHER_VENDORS = re.compile(r"tests\.test_(mlx5|efa)")


def flatten(suite):
    for each in suite:
        if isinstance(each, unittest.TestSuite):
            yield from flatten(each)
        else:
            yield each


def add_address(test, device, port, gid_index):
    """The suite looks beside the RDMA function, but vmxnet3 is another."""
    interface = Path(f"/sys/class/infiniband/{device}/ports/{port}",
                     "gid_attrs/ndevs/0").read_text().strip()
    test.args.append([device, port, gid_index,
                      *test.get_ip_mac_address(interface)])


class Outcomes(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.passed = []

    def startTest(self, test):
        random.seed(test.id())
        super().startTest(test)

    def addSuccess(self, test):
        self.passed.append(test.id())


def main():
    sys.path[:0] = ["/usr/share/rdma-core", "/usr/share/rdma-core/tests"]
    import tests
    from args_parser import parser
    parser.parse_args()
    tests.base.RDMATestCase._get_ip_mac = add_address
    outcomes = Outcomes()
    loaded = unittest.defaultTestLoader.loadTestsFromModule(tests)
    unittest.TestSuite(test for test in flatten(loaded)
                       if not OTHER_VENDORS.match(test.id())).run(outcomes)
    print("\n" + json.dumps({
        "passed": outcomes.passed,
        "skipped": {test.id(): why for test, why in outcomes.skipped},
        "failed": {test.id(): why[-600:] for test, why in
                   outcomes.failures + outcomes.errors}}))


main()
