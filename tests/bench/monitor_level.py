# SPDX-License-Identifier: GPL-2.0-or-later
"""How long the monitor takes to answer under each load, and under none."""

import time

from loads import LOADS, boot_victim
from results import say

QUESTIONS = 500


def ask(results, guest, name):
    """Returns the seconds that 99% of the answers took at most."""
    seconds = []
    for _ in range(QUESTIONS):
        start = time.monotonic()
        guest.monitor.execute("query-rdma", qps=False)
        seconds.append(time.monotonic() - start)
    results.add(f"{name}.answer_slowest", max(seconds))
    return results.add(f"{name}.answer_p99",
                       sorted(seconds)[QUESTIONS * 99 // 100])


def measure(results):
    say("Monitor level")
    with boot_victim() as guest:
        for name, (load, *_) in LOADS.items():
            idle = ask(results, guest, "idle")
            with load(guest):
                results.compare(f"monitor_{name}_vs_idle",
                                ask(results, guest, name), idle,
                                lower_is_better=True)
