# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests that the tests share, as booting is slow; and sanitizers' reports."""

import instruments
import pytest
from programs import check_kernel
from pvrdma_lab.cluster import SOFT_ROCE, boot_cluster
from pvrdma_lab.nested import boot_host_and_peer
from pvrdma_lab.pair import boot_pair


def pytest_configure():
    instruments.turn_on()


@pytest.fixture(scope="module", autouse=True)
def no_findings():
    """By the module, as leaks show only once its guests have ended."""
    yield
    findings = instruments.take_findings()
    assert not findings, findings


def checked(guests):
    yield guests
    for guest in guests:
        assert guest.process.poll() is None, guest.log.read_text()
        check_kernel(guest)


@pytest.fixture(scope="module")
def two_devices():
    with boot_pair("stream") as guests:
        yield from checked(guests)


@pytest.fixture(scope="module")
def device_and_rxe():
    with boot_pair("dgram", second={"device": None}) as guests:
        yield from checked(guests)


@pytest.fixture(scope="module")
def host_and_peer():
    with boot_host_and_peer() as guests:
        yield from checked(guests)


@pytest.fixture(scope="module")
def cluster():
    """Two devices and Soft-RoCE, with the tools disk; and their switch."""
    with boot_cluster({}, {}, SOFT_ROCE, tools=True) as (guests, switch):
        for _ in checked(guests):
            yield guests, switch
