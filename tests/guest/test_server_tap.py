# SPDX-License-Identifier: GPL-2.0-or-later
"""pvrdma-server's uplink on a tap, with its offload, and its capture."""

import pytest
from programs import PROGRAMS, moved_by, run_through_devices
from served import boot_on, running_server, served, stock_qemu
from taps import add_bridge, add_tap, ip, run_in_namespace
from test_tap import HOST, check_capture, check_own_traffic


@pytest.mark.extended
def test_tap_uplink():
    stock_qemu()
    assert run_in_namespace(__file__).endswith("checked\n")


def check_uplink():
    add_bridge()
    ip(f"address add {HOST}/24 dev bridge0")
    add_tap("tap0")
    plain_port = {
        "netdev": add_tap("tap3")["netdev"] + ",vnet_hdr=off", "device": None,
        "options": ["-object", "filter-dump,id=dump,netdev=net0,file=port"]}
    with running_server("--uplink", "tap,ifname=tap0") as server:
        with boot_on(server, served(server, 1), add_tap("tap2"),
                     plain_port) as (guest, ours, rxe):
            with moved_by(guest) as near, moved_by(ours) as far:
                for program in ("check-region", "rping ipv6"):
                    run_through_devices(PROGRAMS[program], guest, ours,
                                        devices=[guest, ours])
            for moved in (near, far):
                assert moved["rx_super_packets"] > 20, moved
            for _ in range(2):
                run_through_devices(PROGRAMS["check-region"], rxe, guest,
                                    devices=[guest])
            check_own_traffic(guest)
        check_capture(server.folder / "port", guest.mac)


if __name__ == "__main__":
    check_uplink()
    print("checked")
