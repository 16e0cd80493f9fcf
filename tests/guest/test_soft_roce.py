# SPDX-License-Identifier: GPL-2.0-or-later
"""The same programs against Linux's Soft-RoCE, which proves the wire."""

import pytest
from programs import PROGRAMS, run_through_devices

extended = pytest.mark.extended
# At the smaller MTU, "make test" runs only these.
SEGMENTED = ["check-region", "rping ipv4", "rping ipv6",
             "ibv_rc_pingpong -g 1 -c -n 500 -s 20480"]


def with_mtu(guests, mtu):
    ours, rxe = guests
    ours.configure("pvrdma", mtu)
    rxe.configure("rxe", mtu)
    return guests


@pytest.fixture(scope="module")
def jumbo(device_and_rxe):
    return with_mtu(device_and_rxe, 9000)


@pytest.fixture(scope="module")
def standard(device_and_rxe):
    return with_mtu(device_and_rxe, 1500)


def run(guests, program, role):
    server, client = guests if role == "server" else reversed(guests)
    run_through_devices(PROGRAMS[program], server, client, devices=guests[:1])


@pytest.mark.parametrize("role", ["server", "client"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_mtu_9000(jumbo, program, role):
    run(jumbo, program, role)


@pytest.mark.parametrize("role", ["server", "client"])
@pytest.mark.parametrize("program", [
    name if name in SEGMENTED else pytest.param(name, marks=extended)
    for name in PROGRAMS])
def test_mtu_1500(standard, program, role):
    run(standard, program, role)
