# SPDX-License-Identifier: GPL-2.0-or-later
"""RDS, UCX, libfabric, rsockets, qperf and Open MPI."""

import pytest
from cluster import boot_cluster
from libraries import CHECKS, run_mpi
from programs import moved_by, run_through_devices

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("roles", ["devices", "rxe client", "rxe server"])
@pytest.mark.parametrize("check", CHECKS)
def test_library(cluster, check, roles):
    (first, second, rxe), _ = cluster
    ends = {"devices": (first, second), "rxe client": (first, rxe),
            "rxe server": (rxe, first)}[roles]
    with moved_by(first) as moved:
        run_through_devices(CHECKS[check], *ends, devices=[
            guest for guest in ends if guest.has_device])
    assert moved["tx_bytes"] + moved["rx_bytes"] > 500000


def test_mpi_with_soft_roce(cluster):
    run_mpi(cluster[0])


def test_mpi_on_three_devices():
    with boot_cluster({}, {}, {}, tools=True) as (guests, _):
        run_mpi(guests)
