# SPDX-License-Identifier: GPL-2.0-or-later
"""What the guest package's patches give the kernel's own users."""

import json

import pytest
from cluster import SOFT_ROCE, boot_cluster
from interfaces import rping as rping_upper, upper_interface
from machines import exchange
from programs import PAYLOAD, moved_by, rping
from provider import EXTENDED_GUEST, QUICK_CHECKS, check_verbs
from pvrdma_lab.guest import network_arguments
from pvrdma_lab.migration import migrate
from storage import NVME

SUITES = ["bookworm", *(pytest.param(suite, marks=pytest.mark.slow)
                        for suite in ("trixie", "trixie-backports"))]


@pytest.fixture(scope="module", params=SUITES)
def booted(request):
    patched = EXTENDED_GUEST | {"kernel": request.param}
    with boot_cluster(patched, patched, SOFT_ROCE, tools=True) as cluster:
        yield cluster


@pytest.fixture
def guests(booted):
    return booted[0]


def test_provider(guests):
    assert "extended" in guests[0].run("ibv_devinfo")
    check_verbs(QUICK_CHECKS, *guests[:2])


def test_counters(guests):
    def shown():
        port, = json.loads(guests[0].run("/usr/bin/rdma -j statistic show"))
        return port

    rping("ipv4", guests[0], guests[2])
    guests[0].run("sleep 0.1")
    port, stats = shown(), guests[0].stats()
    assert port["rcvd_bytes"] == stats["rx_bytes"] > 50000
    assert port["sent_bytes"] == stats["tx_bytes"]
    assert port["completions"] == stats["completions"]
    assert port["remote_key_err"] == stats["bad_remote_keys"]


def test_signals_fail_no_verb_of_the_stock_provider(guests):
    guests[0].run("""python3 - <<'END'
import os, signal
os.environ["PVRDMA_PROVIDER"] = "stock"
from pyverbs.device import Context
from pyverbs.pd import PD
context = Context(name="vmw_pvrdma0")
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
for _ in range(500):
    PD(context).close()
signal.setitimer(signal.ITIMER_REAL, 0)
END""")


def test_listener_on_a_vlan(guests):
    ours, other, rxe = guests
    with upper_interface("vlan", ours, other, rxe):
        rping_upper(ours, rxe)
        rping_upper(ours, other)
    assert "cannot accept" not in ours.log.read_text()


def test_nvme_target_with_an_srq(guests):
    target, initiator = guests[:2]
    target.run("modprobe nvmet_rdma use_srq=Y")
    with NVME.attached(target, initiator):
        assert target.stats()["live_srqs"]
        migrate(target, 600)
    NVME.check(target, initiator, 16)


def test_rds_moves_a_mebibyte_by_rdma(guests):
    server, client = guests[:2]
    for guest in (server, client):
        guest.run("modprobe rds_rdma")
        program = guest.put(PAYLOAD / "rds_rdma.py")
    with moved_by(client) as moved:
        for output in exchange(server, f"{program} {server.ipv4}", client,
                               f"{program} {client.ipv4} {server.ipv4}",
                               port=4000):
            assert output == "checked 1048576 bytes each way\n"
    assert min(moved["rx_bytes"], moved["tx_bytes"]) > 1 << 20


@pytest.mark.extended
def test_two_devices_probe_together():
    second = network_arguments(1, "hubport,hubid=1", "pvrdma", index=1)
    with boot_cluster(EXTENDED_GUEST | {"options": [*second, "-smp", "2"]}
                      ) as ((guest,), _):
        for _ in range(10):
            guest.run("rmmod vmw_pvrdma; modprobe vmw_pvrdma")
        assert guest.run("/usr/bin/rdma link | grep -c 'netdev eth'") == "2\n"
