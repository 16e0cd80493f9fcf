# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests that the tests share, as booting is slow."""

import re

import pytest
from pvrdma_lab.pair import boot_pair

KERNEL_TROUBLE = re.compile(r"BUG:|WARNING:|Oops|Call Trace|ring state invalid"
                            r"|unknown response|completion timeout")


def checked(guests):
    yield guests
    for guest in guests:
        assert guest.process.poll() is None, guest.log.read_text()
        messages = guest.run("dmesg")
        assert not KERNEL_TROUBLE.search(messages), messages


@pytest.fixture(scope="module")
def two_devices():
    with boot_pair("stream") as guests:
        yield from checked(guests)


@pytest.fixture(scope="module")
def device_and_rxe():
    with boot_pair("dgram", second={"pvrdma": False}) as guests:
        yield from checked(guests)
