# SPDX-License-Identifier: GPL-2.0-or-later
"""The embedded transport under KVM, in the nested lab."""

import pytest
from nested import MESSAGES, nested
from programs import (PROGRAMS, moved_by, put_program, rping,
                      run_through_devices)
from provider import RUN
from storage import NVME, ONE_AT_A_TIME, can_resend, run_fio

# The most that a doorbell exits before the device gives it an ioeventfd.
EXITS_TO_MUTE = 256


@pytest.fixture
def guest(own_rdma_host, doorbells):
    with nested(own_rdma_host[0], adapter=False, tools=True,
                properties=f",doorbells={doorbells}") as booted:
        assert booted.monitor.execute("query-kvm")["enabled"]
        yield booted


@pytest.mark.parametrize("doorbells, exits, muted", [
    ("trapped", 1, 4), pytest.param("polled", 0, 0, marks=pytest.mark.slow)])
def test_exits(guest, exits, muted):
    """Only the send exits. Two runs each mute their receives and polls."""
    sender = put_program(guest, "send-messages")
    with moved_by(guest) as moved:
        measured = guest.exits_per_message(sender)
    # Ioeventfds expire, so a slow host mutes the same doorbells again.
    again = moved["doorbells_muted"] - muted
    print(f"{measured} exits for a message; muted {again} times more")
    assert again >= 0
    assert abs(measured - exits) < 0.1 + again * EXITS_TO_MUTE / MESSAGES

    # The extended provider: no more for a lone message, and few for a stream.
    lone, stream = (guest.exits_per_message(f"{RUN} {sender}", window)
                    for window in (1, 100))
    print(f"extended: {lone} exits for a lone message, {stream} in a stream")
    assert lone < exits + 0.1
    assert stream < 0.25


def nvme_that_may_stall(target, initiator):
    """Soft-RoCE fails a queue of I/Os if a slow nested target times out."""
    with NVME.attached(target, initiator) as path:
        if can_resend(initiator):
            run_fio(initiator, path, 4)
        else:
            run_fio(initiator, path, 2, ONE_AT_A_TIME)


@pytest.mark.slow
@pytest.mark.parametrize("doorbells", ["trapped", "polled"])
def test_programs(own_rdma_host, guest):
    """The RDMA host only routes, between the guest's tap and Soft-RoCE."""
    peer = own_rdma_host[1]
    guest.monitor.execute("trace-event-set-state", name="pvrdma_irqfd",
                          enable=True)
    rping("ipv4", guest, peer)
    guest.monitor.execute("trace-event-set-state", name="pvrdma_irqfd",
                          enable=False)
    assert "pvrdma_irqfd" in guest.log.read_text(errors="replace")
    guest.monitor.execute("stop")
    guest.monitor.execute("cont")
    for check in (PROGRAMS["ibv_rc_pingpong -g 1 -c -n 200"],
                  PROGRAMS["check-region"], PROGRAMS["rping ipv4"],
                  nvme_that_may_stall):
        for ends in ((guest, peer), (peer, guest)):
            run_through_devices(check, *ends, devices=[guest])
