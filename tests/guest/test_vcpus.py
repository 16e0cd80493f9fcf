# SPDX-License-Identifier: GPL-2.0-or-later
"""Several vCPUs, and the signals that end the driver's wait for a command."""

import pytest
from cluster import boot_cluster
from programs import check_kernel, kill, put_program
from pvrdma_lab.guest import shared_ram
from served import boot_on, running_server, served

LIVE = ("live_mrs", "live_cqs", "live_qps")


def run_signalled(guest, rounds, hertz=250):
    """Returns the timeouts, and what the device keeps while the PD lives."""
    before = guest.stats()
    program = put_program(guest, "signalled-verbs")
    guest.run("mkfifo /tmp/counts")
    shell = guest.start(f"exec {program} {rounds} {hertz} >/tmp/counts")
    signals, timeouts = map(int, guest.run("head -1 /tmp/counts").split())
    after = guest.stats()
    kept = sum(after[name] - before[name] for name in LIVE)
    print(f"{signals} signals, {timeouts} timeouts, {kept} objects kept")
    assert signals > 100
    kill(shell)
    assert all(guest.stats()[name] == before[name] for name in LIVE)
    return timeouts, kept


@pytest.fixture(scope="module")
def two_vcpus():
    with boot_cluster({"options": ["-smp", "2"]}) as ((guest,), _):
        yield guest
        check_kernel(guest)


@pytest.mark.threads
def test_threads_share_a_cq_and_an_srq(two_vcpus):
    program = put_program(two_vcpus, "share-queues")
    assert int(two_vcpus.run(f"{program} 20000")) == 2 * 20000


def test_interrupt_on_another_vcpu_comes_in_time(two_vcpus):
    assert run_signalled(two_vcpus, 500) == (0, 0)


@pytest.mark.extended
def test_server_destroys_what_the_driver_gave_up_on():
    """Under TCG a stock QEMU delivers no interrupt while a vCPU waits."""
    with running_server() as server, boot_on(
            server, served(server, 1, options=shared_ram())) as (guest,):
        timeouts, kept = run_signalled(guest, 500, hertz=1000)
        assert kept <= 3 < timeouts
        assert any("a signal interrupted" in failure["cause"] for failure in
                   server.monitor.execute("query-rdma")[0]["failures"])
        guest.run("dmesg -c")
