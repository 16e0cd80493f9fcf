# SPDX-License-Identifier: GPL-2.0-or-later
"""The monitor gets its turn under any load. "make bench" says how soon."""

import json

import pytest
from loads import LOADS, boot_victim

pytestmark = pytest.mark.extended
QUESTIONS = 200


@pytest.fixture(scope="module")
def guest():
    with boot_victim() as booted:
        yield booted


def counter_twice(guest, counter):
    """Both commands go at once, so only QEMU delays the second."""
    monitor = guest.monitor
    monitor.connection.sendall(2 * json.dumps({
        "execute": "qom-get",
        "arguments": {"path": "rdma0", "property": "stats"}}).encode())
    return [monitor.wait_for("return")["return"][counter] for _ in range(2)]


@pytest.mark.parametrize("name", LOADS)
def test_monitor_answers(guest, name):
    load, counter, much = LOADS[name]
    with load(guest):
        pairs = [counter_twice(guest, counter) for _ in range(QUESTIONS)]
    assert pairs[-1][1] > pairs[0][0]
    # A busy host takes the main loop's processor away for some of them.
    steps = sorted(second - first for first, second in pairs)
    assert steps[QUESTIONS * 3 // 4] < much, steps
