# SPDX-License-Identifier: GPL-2.0-or-later
"""The same programs against Linux's Soft-RoCE, which proves the wire."""

import pytest
from programs import PROGRAMS, run_through_devices

# At the smaller MTU, "make test" runs only these.
SEGMENTED = ["check-region", "rping ipv4", "rping ipv6",
             "ibv_rc_pingpong -g 1 -c -n 500 -s 20480"]


@pytest.fixture(scope="module")
def guests(request, device_and_rxe):
    ours, rxe = device_and_rxe
    ours.configure("pvrdma", request.param)
    rxe.configure("rxe", request.param)
    return ours, rxe


@pytest.mark.parametrize("role", ["server", "client"])
@pytest.mark.parametrize("guests, program", [
    pytest.param(mtu, program, marks=[pytest.mark.extended] * (
        mtu == 1500 and program not in SEGMENTED))
    for mtu in (1500, 9000) for program in PROGRAMS], indirect=["guests"])
def test_program(guests, program, role):
    server, client = guests if role == "server" else reversed(guests)
    run_through_devices(PROGRAMS[program], server, client, devices=guests[:1])
