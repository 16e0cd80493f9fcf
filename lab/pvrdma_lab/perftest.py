# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs perftest's programs and reads their figures."""

import math
import re

from .errors import LabError
from .guest import COMMAND_SECONDS, Machine
from .pair import exchange

RESULT_ROW = re.compile(r"^ *(\d+ +\d+(?: +(?:[\d.]+|inf|-?nan)){3,})\s*$",
                        re.MULTILINE)
IPV4_GID = 1
CALIBRATIONS = 3
# Both tables start with bytes and iterations.
ITERATIONS = 1
AVERAGE_BANDWIDTH = 3
TYPICAL_LATENCY = 4
LATE_CONNECT = "env LD_PRELOAD=/usr/lib/late-connect.so"
MEGABYTES_PER_MEBIBYTE = 2**20 / 10**6


def run(server: Machine, client: Machine, command: str,
        seconds: int = COMMAND_SECONDS) -> list[float]:
    """The client's row of results.

    Its times are zero or infinite if the host took the guest's CPU away while
    perftest was calibrating its clock.
    """
    # -F: an emulated CPU has no frequency governor to check.
    command += " -F"
    address = server.ipv4 if " -R" in command else server.tcp_address
    if " -R" in command:
        calling = f"{LATE_CONNECT} {command}"
    else:
        command += "" if " -x" in command else f" -x {IPV4_GID}"
        calling = command
    _, output = exchange(server, command, client, f"{calling} {address}",
                         seconds)
    row = RESULT_ROW.search(output.replace("\t", " "))
    if not row:
        raise LabError(f"'{command}' printed no figures:\n{output}")
    return [float(column) for column in row[1].split()]


def measure(server: Machine, client: Machine, command: str) -> float:
    """MB/s for an ib_*_bw command, or microseconds for an ib_*_lat one."""
    for _ in range(CALIBRATIONS):
        columns = run(server, client, command)
        figure = (columns[AVERAGE_BANDWIDTH] * MEGABYTES_PER_MEBIBYTE
                  if command.split()[0].endswith("_bw")
                  else columns[TYPICAL_LATENCY])
        if 0 < figure < math.inf:
            return figure
    raise LabError(f"'{command}' cannot calibrate its clock: the host is busy")
