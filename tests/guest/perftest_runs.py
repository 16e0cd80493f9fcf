# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs perftest's programs between two machines."""

from machines import exchange
from pvrdma_lab.guest import COMMAND_SECONDS
from pvrdma_lab.perftest import IPV4_GID, figure, result_row

LATE_CONNECT = "env LD_PRELOAD=/usr/lib/late-connect.so"


def run_perftest(server, client, command, seconds=COMMAND_SECONDS):
    """The client's row of results."""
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
    return result_row(command, output)


def measure_perftest(server, client, command):
    return figure(command, lambda each: run_perftest(server, client, each))
