# SPDX-License-Identifier: GPL-2.0-or-later
"""Two devices on dgram netdevs, where frames pass the kernel in batches."""

import contextlib
import subprocess
from pathlib import Path

import pytest
from cables import boot_pair
from programs import (PROGRAMS, checked_traffic, descriptors, eventually,
                      expect_traffic, moved_by, run_through_devices,
                      start_capture)
from pvrdma_lab.migration import migrate
from release import released_qemu

BYPASSED = "tx_bypass_bytes"


def run_programs(*guests):
    for mtu in (1500, 9000):
        for guest in guests:
            guest.configure("pvrdma", mtu)
        for program in ("check-region", "rping ipv6", "udaddy"):
            run_through_devices(PROGRAMS[program], *guests, devices=guests)


def has_bypass(guest):
    """It has no other SOCK_SEQPACKET socket."""
    process = Path(f"/proc/{guest.process.pid}")
    rows = map(str.split, (process / "net/unix").read_text().splitlines())
    files = subprocess.getoutput(f"ls -l {process}/fd")
    return any(row[4] == "0005" and f"socket:[{row[6]}]" in files
               for row in rows)


@pytest.mark.threads
def test_bypass(tmp_path):
    with boot_pair("dgram") as (server, client):
        idle = descriptors(server)
        run_programs(server, client)
        with checked_traffic(server, client):
            for guest in (server, client):
                expect_traffic(guest, BYPASSED)
            assert has_bypass(server)
            start_capture(server, tmp_path / "capture")
            eventually(lambda: (tmp_path / "capture").stat().st_size > 10**6)
            server.monitor.execute("object-del", id="dump")
            expect_traffic(client, BYPASSED)
            server.monitor.execute("stop")
            try:
                # Its address may be about to pass to another QEMU.
                eventually(lambda: not has_bypass(server))
            finally:
                server.monitor.execute("cont")
            for guest in (server, client):
                expect_traffic(guest, BYPASSED)
        eventually(lambda: descriptors(server) == idle)


@pytest.mark.extended
def test_bypass_follows_a_migration(monkeypatch):
    with boot_pair("dgram") as (server, client):
        for guest in (server, client):
            guest.configure("pvrdma", 9000)
        with checked_traffic(server, client), contextlib.ExitStack() as later:
            # The source stays, as it does until a user ends it.
            later.callback(server.qemu.stop)
            monkeypatch.setattr(server.qemu, "stop", lambda: None)
            expect_traffic(client, BYPASSED)
            migrate(server, 600)
            for guest in (server, client):
                expect_traffic(guest, BYPASSED)


def test_udp():
    with boot_pair("udp") as guests:
        run_programs(*guests)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["dgram", "udp"])
def test_released_peer(kind):
    with boot_pair(kind, {"program": released_qemu()}) as (old, new):
        idle = descriptors(old)
        with moved_by(new) as moved:
            run_programs(old, new)
            run_programs(new, old)
        assert moved[BYPASSED] == 0
        assert descriptors(old) == idle
