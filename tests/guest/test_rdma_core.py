# SPDX-License-Identifier: GPL-2.0-or-later
"""rdma-core's own test suite, as python3-pyverbs ships it."""

import json
import re
from pathlib import Path

from programs import PAYLOAD

CANNOT_PASS = Path(__file__).with_name("rdma_core_cannot_pass.txt")


def test_suite(cluster):
    guest = cluster[0][0]
    output = guest.run(f"{guest.put(PAYLOAD / 'rdma_core_suite.py')} --gid 1",
                       600)
    outcomes = json.loads(output.splitlines()[-1])
    listed = set(re.findall(r"^tests\.\S+", CANNOT_PASS.read_text(), re.M))
    assert {name: why for name, why in outcomes["failed"].items()
            if name not in listed} == {}
    assert listed == set(outcomes["failed"])
    assert len(outcomes["passed"]) >= 53
    assert len([name for name in outcomes["passed"] if ".test_rdmacm." in name]
               ) >= 7, outcomes["skipped"]
