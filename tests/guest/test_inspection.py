# SPDX-License-Identifier: GPL-2.0-or-later
"""What an operator sees: the monitor, trace points, and advice."""

import re

import pytest
from programs import (checked_traffic, eventually, kill, rping, version)
from pvrdma_lab.errors import LabError


@pytest.fixture
def guests(two_devices):
    for guest in two_devices:
        guest.configure("pvrdma", 9000)
    return two_devices


def human(guest, line):
    return guest.monitor.execute("human-monitor-command",
                                 **{"command-line": line}).replace("\r", "")


def connection(guest):
    device, = guest.monitor.execute("query-rdma")
    return next(qp for qp in device["qps"] if qp["type"] == "rc")


def test_device(guests):
    device, = guests[0].monitor.execute("query-rdma", qps=False)
    assert device.pop("objects")["qps"] == 1
    assert isinstance(device.pop("failures"), list)
    assert device == {
        "id": "rdma0", "path": "/machine/peripheral/rdma0", "backend": "soft",
        "driver-active": True, "version": version(),
        "port": {"up": True, "mtu": 4096, "mac": "52:54:00:00:00:01"},
        "gids": [{"index": index, "address": address}
                 for index, address in enumerate(
                     ["fe80::5054:ff:fe00:1", "192.0.2.1", "2001:db8::1"])]}


def test_both_ends_of_a_connection_agree(guests):
    server, client = guests
    with checked_traffic(server, client):
        client.run("killall -STOP rping")
        eventually(lambda: all(
            connection(here)["psns"]["unacknowledged"] ==
            connection(here)["psns"]["send"] ==
            connection(there)["psns"]["receive"]
            for here, there in (guests, guests[::-1])))
        ours, theirs = map(connection, guests)
        text = human(server, "info rdma")
        client.run("killall -CONT rping")
    assert ours["peer"] == {"gid": client.ipv4, "number": theirs["number"],
                            "mtu": 4096}
    assert (f"QP {ours['number']:#08x}: rc, rts, peer {client.ipv4} "
            f"QP {theirs['number']:#08x}, MTU 4096, link netdev\n"
            f"    PSNs: send {ours['psns']['send']:#08x}") in text
    assert text.startswith("rdma0: backend soft, driver active\n  port: up")


def test_different_mtus_are_named_and_traced(guests):
    server, client = guests
    client.configure("pvrdma", 1500)
    human(client, "log guest_errors,trace:rdma_note,trace:rdma_guest_error")
    command = "ibv_rc_pingpong -g 1 -m 4096"
    shells = [server.start(f"exec {command}")]
    server.run("lab-await-listener")
    # A full pipe holds the program, and its QP, as it reports the failure.
    shells.append(client.start(
        "mkfifo /tmp/full; exec 3<>/tmp/full; head -c 65536 /dev/zero >&3; "
        f"exec {command} {server.ipv4} 2>&3"))
    eventually(lambda: "last error: transport retries exceeded"
               in human(client, "info rdma"))
    assert connection(client)["state"] == "error"
    kill(*shells)
    log = client.log.read_text()
    assert log.count("4096, above its port's active_mtu of 1024") == 1
    assert {"tx_drop_over_mtu", "timeouts", "retries_exhausted"} <= set(
        re.findall(r"rdma_(?:note|guest_error) (\w+)", log))


def test_driver_loaded_before_vmxnet3_is_named(guests):
    guest = guests[0]
    guest.run("rmmod vmw_pvrdma vmxnet3")
    assert "load vmxnet3 and then" not in guest.log.read_text()
    guest.run("modprobe vmw_pvrdma; modprobe vmxnet3")
    with pytest.raises(LabError):
        guest.run("ibv_devinfo")
    assert "load vmxnet3 and then" in guest.log.read_text()
    assert "driver not loaded" in human(guest, "info rdma")
    guest.configure("pvrdma", 9000)
    rping("ipv4", *guests)
