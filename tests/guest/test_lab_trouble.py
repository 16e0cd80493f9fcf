# SPDX-License-Identifier: GPL-2.0-or-later
"""A lab whose nodes and links go wrong."""

import ctypes
import fcntl
import os
import re
import resource
import signal
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from lab_user import RPING, new_user, rping
from programs import eventually
from pvrdma_lab import LabError
from pvrdma_lab.supervisor.requests import Supervisor

extended = pytest.mark.extended


@pytest.fixture(scope="module")
def lab(user):
    with user.lab(3, devices=2, logs=user.work / "kept") as each:
        yield each
    assert (user.work / "kept/guest3.log").exists()


def reaches(lab, node, address):
    return lab.node(node).run(f"ping -c 1 -W 2 {address}").returncode == 0


def states(lab):
    return [node["state"] for node in lab.status()["nodes"]]


def pid(lab, node):
    return lab.status()["nodes"][node - 1]["pid"]


def test_crash_and_reboot(lab, user):
    with user.start("run 2 'touch /old; echo; sleep 999'") as running:
        running.stdout.readline()
        sleeper = lab.node(2).start("sleep 999")
        user("crash 2")
        assert running.wait(60) == sleeper.wait(60) == 125 and sleeper.is_lost
    assert states(lab) == ["running", "stopped", "running"]
    assert "has stopped" in user.attempt("run 2 true")[2]
    user("reboot 2")
    lab.node(2).run("test ! -e /old", check=True)
    rping(lab)


def test_a_node_that_reboots_itself_comes_back(lab):
    before = pid(lab, 1)
    with pytest.raises(LabError, match="stopped during the command"):
        lab.node(1).run("reboot -f")
    eventually(lambda: pid(lab, 1) != before)
    rping(lab)


def test_pause(lab, user):
    user("pause 3")
    assert states(lab)[2] == "paused" and not reaches(lab, 1, "node3")
    assert "resume it first" in user.attempt("run 3 true")[2]
    user("resume 3")
    rping(lab, 3, 1)


def test_a_frozen_qemu_holds_back_only_itself(lab, user):
    frozen = pid(lab, 3)
    os.kill(frozen, signal.SIGSTOP)
    try:
        assert states(lab) == ["running", "running", "frozen"]
        assert re.search("node3 +does not answer", user("top --count 1"))
        assert "is frozen" in user.attempt("run 3 true")[2]
        assert "node 3 is frozen" in str(lab.why())
        rping(lab)
    finally:
        os.kill(frozen, signal.SIGCONT)
    eventually(lambda: states(lab)[2] == "running")
    assert user("qmp 3 query-name") == "{}\n"


def test_cut_one_device_and_use_the_other(lab, user):
    user("cut --device 0 1")
    assert user("status").endswith("\nnode1 (device 0): its cable is pulled\n")
    eventually(lambda: lab.node(1).run("ibv_devinfo").stdout.count(
        "PORT_DOWN") == 1)
    rping(lab, network="198.51.100")
    user("heal 1")
    assert lab.status()["links"] == []
    lab.node(1).run("ip link set eth0 down; ip link set eth0 up", check=True)
    eventually(lambda: reaches(lab, 2, "2001:db8::1"))
    rping(lab)


def test_all_that_was_set_moves_with_the_node(lab):
    node, mark = lab.node(1), lab.mark()

    def allocation_fails():
        return "allocate PD" in node.run("ibv_rc_pingpong -d vmw_pvrdma0",
                                         timeout=30).stderr

    rping(lab)
    lab.cut(node, device=0)
    node.fault("command-error command=alloc-pd count=2")
    node.fault("delay ms=1 opcode=atomic", device=1)
    assert allocation_fails()
    node.pause()
    rules, counted = node.faults().query(), node.counters()
    for _ in range(2):
        node.migrate()
    assert states(lab)[0] == "paused" and node.faults().query() == rules
    assert node.counters()["rdma0"]["completions"] == (
        counted["rdma0"]["completions"]) > 0
    node.resume()
    assert allocation_fails()
    assert "CREATE_PD failed (2 times)" in str(lab.why(mark))
    assert node.run("ibv_devinfo").stdout.count("PORT_DOWN") == 1
    assert not reaches(lab, 2, "node1")
    lab.heal(1)
    eventually(lambda: reaches(lab, 2, "node1"))
    rping(lab)
    node.faults().remove()


def test_a_failed_migration_leaves_the_node_as_it_was(lab, user):
    """The new QEMU lacks a device, which it learns only at the very end."""
    node = lab.node(3)
    user("""qmp 3 device_add '{"driver": "virtconsole", "id": "x"}'""")
    for state, change in (("paused", node.pause), ("running", node.resume)):
        change()
        for _ in range(2):
            status, _, errors = user.attempt("migrate 3")
            assert status == 1 and "node 3 has not moved" in errors
            assert "closed its monitor" not in errors
            assert states(lab)[2] == state
    rping(lab, 3, 1)
    node.run("echo still >here", check=True)
    assert (user.work / "here").read_text() == "still\n"
    node.qmp("device_del", id="x")
    node.migrate()


def test_why_names_an_interrupted_verb(lab, user):
    for _ in range(2):
        lab.node(2).run("echo completion timeout or interrupted >/dev/kmsg")
    assert "node2, a verb failed with ETIMEDOUT (2 times)\n  a signal" in user(
        "why")
    assert user.json("why")["failures"][-1]["count"] == 2


def test_partition_and_one_slow_link(lab, user):
    mark = lab.mark()
    user("partition 1,2")
    assert reaches(lab, 1, "node2") and not reaches(lab, 1, "node3")
    user("heal 1 3")
    user("link 1 3 --delay 100 --rate 10")
    assert not reaches(lab, 2, "node3")
    times = re.search(r"= ([\d.]+)/",
                      lab.node(3).run("ping -c 2 node1").stdout)
    assert float(times[1]) >= 200
    for shown in (user("status"), str(lab.why(mark))):
        assert "node1 to node3 (device 1): delay 100 ms, rate 10 Mbit" in shown
        assert "node2 to node3 (device 0): cut\n" in shown
    user("heal")
    eventually(lambda: reaches(lab, 2, "node3"))
    assert [event["what"] for event in lab.why(mark).events] == [
        "partition: node1,node2 | node3", "node1 to node3: clear",
        "node1 to node3: delay 100 ms, rate 10 Mbit/s",
        "all links were healed"]


def test_counters(lab, user):
    rping(lab)
    assert user.json("counters 1")["node1"]["rdma0"]["completions"] > 0
    user("counters --reset")
    now = user.json("counters")["node1"]["rdma0"]
    assert now["completions"] == 0 and now["live_qps"] == 1
    text = user("counters --prometheus")
    assert 'pvrdma_completions_total{node="node1",device="rdma0"} 0\n' in text
    assert text.count("# TYPE pvrdma_live_qps gauge\n") == 1
    assert "pvrdma_switch_tx_drop_full_total" in text
    assert user.json("top --count 1")["devices"]["node2/rdma1"]["up"]


@extended
def test_capture_keeps_the_latest(lab, user):
    with user.start("capture --keep 1 x.pcap") as capture:
        capture.stderr.readline()
        lab.pair(1, f"{RPING} -s -C 50 -S 60000",
                 2, f"{RPING} -c -C 50 -S 60000")
        capture.terminate()
    for name in ("x.pcap.old", "x.pcap"):
        assert (user.work / name).stat().st_size <= 1 << 20
        assert "RC " in subprocess.check_output(
            ["tshark", "-r", user.work / name], text=True)


@extended
def test_down_ends_a_frozen_node():
    with new_user() as user:
        user("up -n 1")
        os.kill(user.json("status")["nodes"][0]["pid"], signal.SIGSTOP)


def test_a_signal_that_interrupts_no_call_ends_the_lab():
    """As one does that comes just before the supervisor starts to wait."""
    with new_user() as user:
        user("up -n 1 --memory 512")
        supervisor, = (
            pid for pid in user.processes()
            if b"supervise" in Path(f"/proc/{pid}/cmdline").read_bytes())
        user("run 1 true")
        thread = min(set(map(int, os.listdir(f"/proc/{supervisor}/task")))
                     - {supervisor})
        assert not ctypes.CDLL(None).tgkill(supervisor, thread, signal.SIGTERM)
        user.expect_nothing_left()


def test_a_lab_with_many_descriptors_serves():
    """Its listener comes after all the descriptors of its nodes."""
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(usual[0], 2048), usual[1]))
    ours, signalled = socket.socketpair()
    with ours, signalled, socket.socket(
            fileno=fcntl.fcntl(ours, fcntl.F_DUPFD, 1024)) as listener:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)
        ours.send(b"x")
        Supervisor.serve(SimpleNamespace(listener=listener),
                         signalled.fileno())
        assert signalled.recv(1) == b"x"
