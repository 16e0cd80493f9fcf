# SPDX-License-Identifier: GPL-2.0-or-later
"""The monitor gets its turn under any load. "make bench" says how soon."""

import itertools

import pytest
from loads import LOADS, ask_monitor, boot_victim

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def guest():
    with boot_victim() as booted:
        yield booted


@pytest.mark.parametrize("name", LOADS)
def test_monitor_answers(guest, name):
    load, counter, much = LOADS[name]
    with load(guest):
        counts = [ask_monitor(guest)[counter] for _ in range(50)]
    steps = [new - old for old, new in itertools.pairwise(counts) if new > old]
    assert steps and min(steps) < much
