# SPDX-License-Identifier: GPL-2.0-or-later
"""What a run of the benchmark found. Figures are in bytes and seconds."""

import contextlib
import sys
from collections import defaultdict
from statistics import median

ROUNDS = 5


def say(text):
    print(f"==> {text}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def stopped(*guests):
    """An idle guest's timer ticks would slow the one being measured."""
    for guest in guests:
        guest.monitor.execute("stop")
    yield
    for guest in guests:
        guest.monitor.execute("cont")


class Results:
    def __init__(self):
        self.samples = defaultdict(list)
        self.ratio_samples = defaultdict(list)
        self.curves = defaultdict(lambda: defaultdict(dict))

    def add(self, name, value):
        self.samples[name].append(value)
        return value

    def compare(self, name, ours, theirs, lower_is_better=False):
        """The two were measured one after the other."""
        self.ratio_samples[name].append(
            theirs / ours if lower_is_better else ours / theirs)

    def merge(self, summary):
        self.samples.update(summary["samples"])
        self.ratio_samples.update(summary["ratio_samples"])

    def summary(self):
        return {
            "ratios": {name: median(values)
                       for name, values in self.ratio_samples.items()},
            "figures": {name: median(values)
                        for name, values in self.samples.items()},
            "curves": self.curves,
            "ratio_samples": self.ratio_samples,
            "samples": self.samples,
        }
