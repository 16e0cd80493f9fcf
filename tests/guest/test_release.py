# SPDX-License-Identifier: GPL-2.0-or-later
"""Beside the released QEMU, and after it."""

import pytest
from cluster import boot_cluster
from programs import (PROGRAMS, checked_traffic, eventually, expect_traffic,
                      peers, run_through_devices)
from pvrdma_lab.files import QEMU
from pvrdma_lab.migration import migrate
from release import released_qemu

pytestmark = pytest.mark.slow
PROGRAMS_BOTH_WAYS = ["check-region", "rping ipv4", "udaddy",
                      "ibv_rc_pingpong -g 1 -c -n 200", "ib_atomic_bw -n 200"]


@pytest.mark.parametrize("link", ["", "fabric_"])
def test_released_peer_and_its_saved_state(tmp_path, link):
    device = f"pvrdma,fabric={tmp_path}" if link else "pvrdma"
    with boot_cluster({"program": released_qemu()}, {},
                      device=device) as ((old, new), _):
        eventually(lambda: peers(old) == peers(new) == bool(link))
        for program in PROGRAMS_BOTH_WAYS:
            for guests in ((old, new), (new, old)):
                run_through_devices(PROGRAMS[program], *guests,
                                    devices=guests, link=link)
        with checked_traffic(old, new, f"{link}rx_bytes"):
            old.program = QEMU
            migrate(old, 600)
            expect_traffic(old, f"{link}rx_bytes")
        assert "tx_probes" in old.stats()
