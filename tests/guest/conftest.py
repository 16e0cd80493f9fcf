# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests that the tests share, as booting is slow; and sanitizers' reports."""

import os

import instruments
import pytest
from cables import boot_pair
from cluster import SOFT_ROCE, boot_cluster
from lab_user import new_user
from nested import boot_host_and_peer
from programs import check_kernel

# Tests that share guests run in one process. The slowest start first.
GROUPS = {"host_and_peer": "nested", "own_rdma_host": "nested",
          "two_rdma_hosts": "nested",
          "cluster": "cluster", "device_and_rxe": "device_and_rxe",
          "two_devices": "two_devices"}
NICENESS = 10


def pytest_configure(config):
    config.pluginmanager.import_plugin("pvrdma_lab.pytest_plugin")
    instruments.turn_on()


def group_of(test):
    return next((group for fixture, group in GROUPS.items()
                 if fixture in test.fixturenames), test.module.__name__)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    order = [*GROUPS.values(), *map(group_of, items)]
    items.sort(key=lambda test: order.index(group_of(test)))
    for test in items:
        test.add_marker(pytest.mark.xdist_group(group_of(test)))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """The other tests give way to the nested ones.

    Under emulated KVM a guest's timer ticks alone take much of a processor.
    With only a share of one, it hardly moves.
    """
    if group_of(item) != "nested":
        os.setpriority(os.PRIO_PROCESS, 0,
                       max(NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))


def expect_no_findings():
    yield
    findings = instruments.take_findings()
    assert not findings, findings


# A leak shows only once its guest has ended, which a shared one does last.
module_findings = pytest.fixture(expect_no_findings, scope="module",
                                 autouse=True, name="module_findings")
last_findings = pytest.fixture(expect_no_findings, scope="session",
                               autouse=True, name="last_findings")


def check_running(guests):
    for guest in guests:
        assert guest.process.poll() is None, guest.log.read_text()


def checked(guests):
    yield guests
    check_running(guests)
    for guest in guests:
        check_kernel(guest)


@pytest.fixture(scope="session")
def two_devices():
    with boot_pair("stream") as guests:
        yield from checked(guests)


@pytest.fixture(scope="session")
def device_and_rxe():
    with boot_pair("dgram", second={"device": None}) as guests:
        yield from checked(guests)


@pytest.fixture(scope="session")
def host_and_peer():
    with boot_host_and_peer() as guests:
        yield from checked(guests)


@pytest.fixture(scope="module")
def own_rdma_host():
    """The same with the tools disk, for a module that leaves servers on."""
    with boot_host_and_peer(tools=True) as guests:
        yield from checked(guests)


@pytest.fixture(scope="module")
def user():
    """Of the lab, with a folder of its own."""
    with new_user() as each:
        yield each


@pytest.fixture(scope="session")
def cluster():
    """Two devices and Soft-RoCE, with the tools disk; and their switch."""
    with boot_cluster({}, {}, SOFT_ROCE, tools=True) as (guests, switch):
        yield guests, switch
        check_running(guests)
