# SPDX-License-Identifier: GPL-2.0-or-later
"""The outcomes so far, kept so that a run can resume."""

import json


class Results:
    """Of one suite on one device: a line of JSON for each case that has run.

    The first line names the build. Another build's results are dropped.
    """

    def __init__(self, file, build):
        self.file = file
        file.parent.mkdir(parents=True, exist_ok=True)
        heading = json.dumps({"build": build}) + "\n"
        text = file.read_text() if file.exists() else ""
        # A run that was killed may have left half a line.
        whole = (text[:text.rindex("\n") + 1] if text.startswith(heading)
                 else heading)
        if whole != text:
            file.write_text(whole)
        self.outcomes = {record["case"]: record["outcome"] for record in map(
            json.loads, whole.splitlines()[1:])}

    def add(self, case, outcome, seconds, output):
        self.outcomes[case] = outcome
        with self.file.open("a") as file:
            print(json.dumps({"case": case, "outcome": outcome,
                              "seconds": round(seconds, 1), "output": output}),
                  file=file)
