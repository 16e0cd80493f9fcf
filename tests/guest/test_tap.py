# SPDX-License-Identifier: GPL-2.0-or-later
"""Taps on a bridge, where frames carry a virtio-net header."""

from programs import PROGRAMS, run_through_devices
from taps import boot_on_taps, run_in_namespace

ON_TAPS = ["rping ipv4", "rping ipv6", "udaddy", "check-region",
           "ib_write_bw -n 20 -s 1048576 -q 4 -t 4"]


def test_tap():
    assert run_in_namespace(__file__).splitlines() == ON_TAPS


if __name__ == "__main__":
    with boot_on_taps() as guests:
        for program in ON_TAPS:
            run_through_devices(PROGRAMS[program], *guests, devices=guests)
            print(program)
