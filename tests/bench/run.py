# SPDX-License-Identifier: GPL-2.0-or-later
"""make bench: measures the levels named as arguments, or all of them."""

import json
import sys

import device_level
import guest_level
import loss_level
import migration_level
import monitor_level
import nested_level
import report
import server_level
from pvrdma_lab.files import TOP
from results import Results

LEVELS = {"device": device_level, "guest": guest_level,
          "server": server_level, "loss": loss_level,
          "nested": nested_level, "migration": migration_level,
          "monitor": monitor_level}


def main(names):
    if not set(names) <= set(LEVELS):
        sys.exit(f"The levels are: {' '.join(LEVELS)}")
    results = Results()
    for name in names:
        LEVELS[name].measure(results)
        # After each level, so that a later failure loses only its own.
        summary = results.summary()
        (TOP / "build/bench.json").write_text(
            json.dumps(summary, indent=1) + "\n")
    report.draw(summary["curves"], TOP / "build/bench")
    report.print_table(summary)


if __name__ == "__main__":
    main(sys.argv[1:] or list(LEVELS))
