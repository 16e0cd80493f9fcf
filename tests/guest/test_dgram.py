# SPDX-License-Identifier: GPL-2.0-or-later
"""Two devices on dgram netdevs."""

import contextlib

import pytest
from cables import boot_pair
from programs import (PROGRAMS, checked_traffic, expect_traffic,
                      run_through_devices)
from pvrdma_lab.migration import migrate


@pytest.mark.threads
def test_udp():
    with boot_pair("udp") as guests:
        for mtu in (1500, 9000):
            for guest in guests:
                guest.configure("pvrdma", mtu)
            for program in ("check-region", "rping ipv6", "udaddy"):
                run_through_devices(PROGRAMS[program], *guests, devices=guests)


@pytest.mark.extended
def test_unix_socket_follows_a_migration(monkeypatch):
    with boot_pair("dgram") as (server, client):
        for guest in (server, client):
            guest.configure("pvrdma", 9000)
        with checked_traffic(server, client), contextlib.ExitStack() as later:
            # The source stays, as it does until a user ends it.
            later.callback(server.qemu.stop)
            monkeypatch.setattr(server.qemu, "stop", lambda: None)
            migrate(server, 600)
            for guest in (server, client):
                expect_traffic(guest, "rx_bytes")
