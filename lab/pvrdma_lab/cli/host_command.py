# SPDX-License-Identifier: GPL-2.0-or-later
"""The command of "up -- COMMAND", which runs on the host."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .. import Lab, LabError
from ..api.process import OWN_FAILURE


def explain(lab: Lab, kept: str | None) -> None:
    """Before the lab takes the evidence with it."""
    logs = Path(kept or tempfile.mkdtemp(prefix="pvrdma-logs-")).resolve()
    with contextlib.suppress(LabError, OSError):
        causes = str(lab.why())
        print(causes, end="", file=sys.stderr)
        (logs / "why.txt").write_text(causes)
    for log in () if kept else lab.folder.glob("*.log"):
        shutil.copy(log, logs)
    print(f"pvrdma-lab: the command failed; the logs are in {logs}",
          file=sys.stderr)


def run(lab: Lab, command: list[str], logs: str | None) -> int:
    try:
        status = subprocess.call(command,
                                 env=os.environ | {"PVRDMA_LAB": lab.name})
    except OSError as error:
        raise LabError(f"cannot run {command[0]}: {error.strerror}") from None
    try:
        # The command may have ended the lab itself.
        if lab.folder.exists():
            lab.check_kernels()
    except LabError as error:
        print(f"pvrdma-lab: {error}", file=sys.stderr)
        status = status or OWN_FAILURE
    if status:
        explain(lab, logs)
    return status if status >= 0 else 128 - status
