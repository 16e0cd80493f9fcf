# SPDX-License-Identifier: GPL-2.0-or-later
"""The extended provider on the stock driver, between devices and Soft-RoCE."""

import pytest
from cluster import SOFT_ROCE, boot_cluster
from libraries import rdma_core_outcomes
from machines import exchange
from programs import (compiled, eventually, live_objects, moved_by, perftest,
                      pingpong, put_program)
from provider import (CHECKS, QUICK_CHECKS, RUN, check_local_verbs,
                      check_verbs, every_verb_command)
from pvrdma_lab.migration import migrate
from pvrdma_lab.perftest import RESULT_ROW

extended = pytest.mark.extended
# The target's index in the cluster, and the initiator's.
ROLES = {"devices": (0, 1), "to_rxe": (2, 0), "from_rxe": (0, 2)}


@pytest.fixture(scope="module")
def booted():
    """Not the shared cluster, where other tests leave programs listening."""
    with boot_cluster({}, {}, SOFT_ROCE, tools=True) as (guests, _):
        yield guests


@pytest.fixture
def guests(booted):
    """Each test's processes must leave nothing in the devices."""
    before = [live_objects(guest) for guest in booted[:2]]
    yield booted
    eventually(lambda: before == [live_objects(each) for each in booted[:2]])


def in_roles(guests, roles):
    return [guests[index] for index in ROLES[roles]]


@pytest.mark.parametrize("roles", ROLES)
@pytest.mark.parametrize("name", CHECKS)
def test_verb(guests, name, roles):
    if name == "rereg" and roles == "to_rxe":
        # Soft-RoCE has none, so the device re-registers for itself.
        check_verbs([name], guests[0], guests[0])
    else:
        check_verbs([name], *in_roles(guests, roles))


def test_loopback(guests):
    check_verbs([name for name in QUICK_CHECKS if name != "multicast"],
                guests[0], guests[0])


def test_verbs_without_a_peer(guests):
    check_local_verbs(guests[0])


def test_beside_a_stock_process(guests):
    guest, command = guests[0], "ibv_rc_pingpong -g 1 -c -n 200 -e"
    assert "extended" in guest.run(f"{RUN} ibv_devinfo")
    assert "extended" not in guest.run("ibv_devinfo")
    for output in exchange(guest, f"{RUN} {command} -N", guest,
                           f"{command} {guest.ipv4}"):
        assert "200 iters in" in output and "invalid" not in output, output


@pytest.mark.parametrize("command", [
    "ibv_uc_pingpong -g 1 -c -n 50", "ibv_srq_pingpong -g 1 -c -n 50 -e",
    "ibv_ud_pingpong -g 2 -c -n 50 -s 1000",
    "ibv_rc_pingpong -g 1 -c -n 50 -t"])
def test_example(guests, command):
    pingpong(f"{RUN} {command}", *guests[:2])


@pytest.mark.parametrize("roles", ROLES)
def test_rdma_join_multicast(guests, roles):
    receiver, sender = in_roles(guests, roles)
    command = f"{RUN} mckey -m 239.1.2.4 -C 5 -S 500 -b"
    shell = receiver.start(f"{command} {receiver.ipv4}")
    receiver.run("until grep -q 040201EF /proc/net/igmp; do sleep 0.05; done")
    assert "return status 0" in sender.run(f"{command} {sender.ipv4} -s")
    assert "data transfers complete" in shell.wait(150).check()


@pytest.mark.parametrize("command", [
    "ib_send_bw -n 200 -c UC -s 10000", "ib_write_lat -n 20 -c UC",
    "ib_send_lat -n 20 -I 220 -s 220", "ib_write_bw -n 200 -I 220 -s 200",
    "ib_send_bw -n 200 -c UD -s 1000 --mcg -x 2",
    "ib_send_lat -n 20 -c UD -s 1000 --mcg -x 2"])
def test_perftest(guests, command):
    perftest(f"{RUN} {command}", *guests[:2])


@pytest.mark.parametrize("command", [
    "ib_send_bw -n 200", "ib_write_lat -n 20 -I 220", "ib_read_bw -n 200",
    "ib_atomic_bw -n 200", "ib_send_bw -n 200 -c UD -s 1000",
    "ib_write_bw -n 200 -c UC -l 4"])
def test_perftest_through_the_builders(guests, command):
    server, client = guests[:2]
    library, = {guest.put(compiled("listed-part", "-shared", "-fPIC"))
                for guest in (server, client)}
    command = f"env LD_PRELOAD={library} {RUN} {command} -F -x 1"
    _, output = exchange(server, command, client, f"{command} {server.ipv4}")
    assert "ibv_wr* API     : ON" in output
    assert RESULT_ROW.search(output.replace("\t", " ")), output


def test_signals_fail_no_verb(guests):
    guest = guests[0]
    program = put_program(guest, "signalled-verbs")
    signals, timeouts = map(int, guest.run(
        f"mkfifo /tmp/signalled; {RUN} {program} 200 1000 >/tmp/signalled & "
        "head -1 /tmp/signalled; kill -KILL $!; rm /tmp/signalled").split())
    assert signals > 100 and timeouts == 0


def test_another_device_is_left_to_the_stock_provider(guests):
    """As on ESXi, whose device has another firmware version."""
    output = guests[0].run(
        "echo 3.0.0 >/tmp/fw_ver; unshare -m sh -c 'mount --bind /tmp/fw_ver "
        f"/sys/class/infiniband/*/fw_ver && {RUN} ibv_devinfo'")
    assert "PORT_ACTIVE" in output and "extended" not in output


def test_an_unknown_rdma_core_is_left_to_the_stock_provider(guests):
    output = guests[0].run(
        "mkdir -p /tmp/other && cd /tmp/other && cp /usr/lib/*/libibverbs.so.1"
        " libibverbs.so.1.14.45.0 && ln -sf *45.0 libibverbs.so.1 && "
        f"LD_LIBRARY_PATH=$PWD {RUN} ibv_devinfo")
    assert "no build for this rdma-core" in output
    assert "PORT_ACTIVE" in output and "20805 extended" not in output


def test_every_verb_across_migrations(guests):
    """A datagram or UC message that meets a stopped VM may rightly be lost."""
    mover, peer = guests[:2]
    checks = [name for name in QUICK_CHECKS
              if name not in ("uc", "ipv6", "multicast")]
    command = every_verb_command(checks, mover, peer)
    peer.run("touch /tmp/again")
    shells = [mover.start(f"exec {command} >/tmp/passes", 600)]
    mover.run("lab-await-listener")
    shells.append(peer.start(f"exec {command} {mover.ipv4}", 600))
    try:
        for _ in range(2):
            mover.run("n=$(wc -l </tmp/passes); until [ $(wc -l </tmp/passes) "
                      f"-gt $((n + {len(checks)})) ]; do sleep 0.05; done")
            migrate(mover, 600)
    finally:
        peer.run("rm /tmp/again")
        for shell in shells:
            shell.wait(150).check()


def test_a_rule_and_its_cause(guests):
    guest = guests[0]
    guest.monitor.execute("rdma-inject", id="rdma0", fault="command-error",
                          command="resize-cq")
    try:
        with moved_by(guest) as moved:
            assert guest.start(f"{RUN} {put_program(guest, 'local-verbs')}"
                               ).wait(150).status
    finally:
        guest.monitor.execute("rdma-clear-faults")
    assert moved["faults_injected"] == 1
    assert "RESIZE_CQ failed" in str(guest.monitor.execute("query-rdma"))


@extended
def test_rdma_core_suite_passes_all_that_soft_roce_does(guests):
    guest = guests[0]
    ours = rdma_core_outcomes(guest, RUN)
    guest.configure("rxe", 9000)
    try:
        theirs = rdma_core_outcomes(guest)
    finally:
        guest.configure("pvrdma", 9000)
    print(len(ours["passed"]), "passed, and", len(theirs["passed"]), "on rxe")
    assert ours["failed"] == {}
    assert {name: ours["skipped"].get(name) for name in theirs["passed"]
            if name not in ours["passed"]} == {}
    assert len(theirs["passed"]) > 80
