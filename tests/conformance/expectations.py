# SPDX-License-Identifier: GPL-2.0-or-later
"""Compares outcomes with the lists in expected/.

A list is paragraphs. Each has comment lines that give a cause, a line such as
"skip: stock rxe", and the cases. A "*" in a case stands for any text. A case
that no paragraph names must pass, and the first that names it counts.
"""

import re

from suite import FAIL, PASS, SKIP

DEVICES = ("rxe", "extended", "stock")


class Expectations:
    def __init__(self, text):
        self.entries = []
        for paragraph in re.split(r"\n\s*\n", text.strip()):
            lines = [line.strip() for line in paragraph.splitlines()
                     if not line.startswith("#")]
            if lines:
                self._add(paragraph.startswith("#"), *lines)

    def _add(self, has_cause, heading, *cases):
        outcome, _, devices = heading.partition(":")
        if outcome not in (FAIL, SKIP) or not devices.split() or not set(
                devices.split()) <= set(DEVICES):
            raise ValueError(f"'{heading}' is not like 'fail: stock rxe'")
        if not has_cause:
            raise ValueError(f"'{heading}' needs a comment with its cause")
        self.entries += [
            (case, re.compile(re.escape(case).replace(r"\*", ".*")),
             devices.split(), outcome) for case in cases]

    def outcome(self, device, case):
        return next((outcome for _, pattern, devices, outcome in self.entries
                     if device in devices and pattern.fullmatch(case)), PASS)

    def surprises(self, cases, outcomes):
        """In words. `outcomes` has, by device, the cases that have run."""
        for name, pattern, _, _ in self.entries:
            if not any(map(pattern.fullmatch, cases)):
                yield f"{name} is listed, but is no case"
        for device, found in outcomes.items():
            for case, outcome in found.items():
                if outcome != (expected := self.outcome(device, case)):
                    yield f"{device}: {case}: {outcome}, expected {expected}"
