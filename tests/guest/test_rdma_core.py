# SPDX-License-Identifier: GPL-2.0-or-later
"""rdma-core's own test suite."""

from libraries import run_rdma_core_suite


def test_suite(cluster):
    run_rdma_core_suite(cluster[0][0])
