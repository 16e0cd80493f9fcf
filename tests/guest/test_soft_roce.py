# SPDX-License-Identifier: GPL-2.0-or-later
"""The same programs against Linux's Soft-RoCE, which proves the wire."""

import pytest
from programs import PROGRAMS, run_through_devices


@pytest.fixture(scope="module", params=[1500, 9000])
def guests(request, device_and_rxe):
    ours, rxe = device_and_rxe
    ours.configure("pvrdma", request.param)
    rxe.configure("rxe", request.param)
    return ours, rxe


@pytest.mark.parametrize("role", ["server", "client"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_program(guests, program, role):
    server, client = guests if role == "server" else reversed(guests)
    run_through_devices(PROGRAMS[program], server, client, devices=guests[:1])
