# SPDX-License-Identifier: GPL-2.0-or-later
"""Real guests with doorbells=polled."""

import time

import pytest
from cluster import boot_cluster
from programs import (PROGRAMS, check_kernel, checked_traffic, engine_file,
                      eventually, expect_engine_to_sleep, expect_traffic, kill,
                      rping, run_through_devices)
from pvrdma_lab.migration import migrate
from storage import NVME

pytestmark = pytest.mark.threads
QUICK = ["ibv_rc_pingpong -g 1 -c -n 200 -e", "rping ipv4", "udaddy",
         "ibv_srq_pingpong -g 1 -c -n 200", "check-region",
         "ib_write_bw -n 20 -s 1048576 -q 4 -t 4"]


@pytest.fixture(scope="module")
def guests():
    with boot_cluster({}, {}, device="pvrdma,doorbells=polled",
                      tools=True) as (pair, _):
        yield pair
        for guest in pair:
            check_kernel(guest)


@pytest.mark.parametrize("program", [
    name if name in QUICK else pytest.param(name, marks=pytest.mark.slow)
    for name in PROGRAMS])
def test_program(guests, program):
    run_through_devices(PROGRAMS[program], *guests, devices=guests)


def test_kernel_user(guests):
    run_through_devices(NVME.check, *guests, devices=guests)


def wakeups_per_second(guest):
    def count():
        return int(engine_file(guest, "schedstat").split()[2])

    start, before = time.monotonic(), count()
    guest.run("sleep 1")
    return (count() - before) / (time.monotonic() - start)


def test_engine_sleeps_without_qps(guests):
    rping("ipv4", *guests)
    expect_engine_to_sleep(guests[0])


def test_engine_backs_off_with_an_idle_qp(guests):
    """Its sleeps grow to between 2 and 4 ms."""
    guest = guests[0]
    waiting = guest.start("exec ibv_rc_pingpong -g 1")
    try:
        guest.run("lab-await-listener")
        eventually(lambda: 0 < wakeups_per_second(guest) < 510)
    finally:
        kill(waiting)


def test_migration(guests):
    """rping sleeps on its CQ for each message, so a lost event hangs it."""
    with checked_traffic(*guests):
        migrate(guests[0], 600)
        expect_traffic(guests[0], "rx_bytes")
