# SPDX-License-Identifier: GPL-2.0-or-later
"""Unmodified programs between two guests that both have the device."""

import pytest
from programs import PROGRAMS, put_program, rping, run_through_devices


@pytest.fixture(scope="module",
                params=[9000, pytest.param(1500, marks=pytest.mark.slow)])
def guests(request, two_devices):
    for guest in two_devices:
        guest.configure("pvrdma", request.param)
    return two_devices


@pytest.mark.parametrize("program", PROGRAMS)
def test_program(guests, program):
    run_through_devices(PROGRAMS[program], *guests, devices=guests)


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_loopback(guests, family):
    guest = guests[0]
    before = guest.stats()
    rping(family, guest, guest)
    after = guest.stats()
    assert after["loopback_bytes"] > before["loopback_bytes"] + 100000
    assert after["tx_packets"] == before["tx_packets"]


def test_inline_buffer_may_be_reused_at_once(guests):
    guest = guests[0]
    assert guest.run(f"{put_program(guest, 'reach-limits')} inline") == (
        "0 of 500 are wrong\n")


def test_max_mr_size_is_reachable_from_any_address(guests):
    guest = guests[0]
    sizes = guest.run(f"{put_program(guest, 'reach-limits')} regions").split()
    assert [*map(int, sizes)] == [2**30 - 4096, 2**30 - 4096, 2**30]
