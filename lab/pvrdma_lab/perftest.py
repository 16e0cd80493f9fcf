# SPDX-License-Identifier: GPL-2.0-or-later
"""Reads the figures of perftest's programs."""

import math
import re
from collections.abc import Callable

from .errors import LabError

RESULT_ROW = re.compile(r"^ *(\d+ +\d+(?: +(?:[\d.]+|inf|-?nan)){3,})\s*$",
                        re.MULTILINE)
IPV4_GID = 1
CALIBRATIONS = 3
# Both tables start with bytes and iterations.
ITERATIONS = 1
AVERAGE_BANDWIDTH = 3
TYPICAL_LATENCY = 4
MEGABYTES_PER_MEBIBYTE = 2**20 / 10**6


def result_row(command: str, output: str) -> list[float]:
    """Its times are zero or infinite if the host took the guest's CPU away
    while perftest was calibrating its clock.
    """
    row = RESULT_ROW.search(output.replace("\t", " "))
    if not row:
        raise LabError(f"'{command}' printed no figures:\n{output}")
    return [float(column) for column in row[1].split()]


def figure(command: str, run: Callable[[str], list[float]]) -> float:
    """MB/s for an ib_*_bw command, or microseconds for an ib_*_lat one.

    `run` takes the command, and returns its client's result_row().
    """
    for _ in range(CALIBRATIONS):
        columns = run(command)
        found = (columns[AVERAGE_BANDWIDTH] * MEGABYTES_PER_MEBIBYTE
                 if command.split()[0].endswith("_bw")
                 else columns[TYPICAL_LATENCY])
        if 0 < found < math.inf:
            return found
    raise LabError(f"'{command}' cannot calibrate its clock: the host is busy")
