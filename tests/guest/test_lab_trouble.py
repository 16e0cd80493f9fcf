# SPDX-License-Identifier: GPL-2.0-or-later
"""A lab whose nodes and links go wrong."""

import json
import os
import re
import signal
import subprocess

import pytest
from lab_user import RPING, new_user
from programs import eventually

extended = pytest.mark.extended


@pytest.fixture(scope="module")
def lab():
    with new_user() as each:
        each("up -n 3 --devices 2 --memory 512 --logs kept")
        yield each
        each("down")
        assert (each.work / "kept/guest3.log").exists()


def reaches(lab, node, address):
    return lab.attempt(f"run {node} ping -c 1 -W 2 {address}")[0] == 0


def test_crash_and_reboot(lab):
    with lab.start("run 2 'touch /old; echo; sleep 999'") as running:
        running.stdout.readline()
        lab("crash 2")
        assert running.wait(60) == 125
    assert lab.states() == ["running", "stopped", "running"]
    assert "has stopped" in lab.attempt("run 2 true")[2]
    lab("reboot 2")
    lab("run 2 test ! -e /old")
    lab.rping()


def test_a_node_that_reboots_itself_comes_back(lab):
    before = lab.json("status")["nodes"][0]["pid"]
    lab.attempt("run 1 reboot -f")
    eventually(lambda: lab.json("status")["nodes"][0]["pid"] != before)
    lab.rping()


def test_pause(lab):
    lab("pause 3")
    assert lab.states()[2] == "paused" and not reaches(lab, 1, "node3")
    assert "resume it first" in lab.attempt("run 3 true")[2]
    lab("resume 3")
    lab.rping(3, 1)


def test_a_frozen_qemu_holds_back_only_itself(lab):
    frozen = lab.json("status")["nodes"][2]["pid"]
    os.kill(frozen, signal.SIGSTOP)
    try:
        assert lab.states() == ["running", "running", "frozen"]
        assert re.search("node3 +does not answer", lab("top --count 1"))
        assert "is frozen" in lab.attempt("run 3 true")[2]
        lab.rping()
    finally:
        os.kill(frozen, signal.SIGCONT)
    eventually(lambda: lab.states()[2] == "running")
    assert json.loads(lab("qmp 3 query-name")) == {}


def test_cut_one_device_and_use_the_other(lab):
    lab("cut --device 0 1")
    eventually(lambda: lab("run 1 ibv_devinfo").count("PORT_DOWN") == 1)
    lab.rping(network="198.51.100")
    lab("heal 1")
    lab("run 1 'ip link set eth0 down; ip link set eth0 up'")
    eventually(lambda: reaches(lab, 2, "2001:db8::1"))
    lab.rping()


def test_all_that_was_set_moves_with_the_node(lab):
    lab.rping()
    lab("cut --device 0 1")
    lab("fault 1 command-error command=alloc-pd count=2")
    lab("fault --device 1 1 delay ms=1 opcode=atomic")
    allocate = "run --timeout 30 1 ibv_rc_pingpong -d vmw_pvrdma0"
    assert "allocate PD" in lab.attempt(allocate)[2]
    lab("pause 1")
    rules, counted = lab("fault 1"), lab.json("counters 1")["node1"]
    for _ in range(2):
        lab("migrate 1")
    assert lab.states()[0] == "paused" and lab("fault 1") == rules
    assert lab.json("counters 1")["node1"]["rdma0"]["completions"] == (
        counted["rdma0"]["completions"]) > 0
    lab("resume 1")
    assert "allocate PD" in lab.attempt(allocate)[2]
    assert lab("run 1 ibv_devinfo").count("PORT_DOWN") == 1
    assert not reaches(lab, 2, "node1")
    lab("heal 1")
    eventually(lambda: reaches(lab, 2, "node1"))
    lab.rping()
    lab("fault --clear 1")


def test_a_failed_migration_leaves_the_node_as_it_was(lab):
    """The new QEMU lacks a device, which it learns only at the very end."""
    lab("""qmp 3 device_add '{"driver": "virtconsole", "id": "x"}'""")
    for state, command in (("paused", "pause"), ("running", "resume")):
        lab(f"{command} 3")
        for _ in range(2):
            status, _, errors = lab.attempt("migrate 3")
            assert status == 1 and "node 3 has not moved" in errors
            assert "closed its monitor" not in errors
            assert lab.states()[2] == state
    lab.rping(3, 1)
    lab("run 3 'echo still >here'")
    assert (lab.work / "here").read_text() == "still\n"
    lab("""qmp 3 device_del '{"id": "x"}'""")
    lab("migrate 3")


def test_why_names_an_interrupted_verb(lab):
    for _ in range(2):
        lab("run 2 'echo completion timeout or interrupted >/dev/kmsg'")
    assert "node2, a verb failed with ETIMEDOUT (2 times)\n  a signal" in lab(
        "why")
    assert lab.json("why")["failures"][-1]["count"] == 2


def test_partition_and_one_slow_link(lab):
    lab("partition 1,2")
    assert reaches(lab, 1, "node2") and not reaches(lab, 1, "node3")
    lab("heal 1 3")
    lab("link 1 3 --delay 100 --rate 10")
    assert not reaches(lab, 2, "node3")
    times = re.search(r"= ([\d.]+)/", lab("run 3 ping -c 2 node1"))
    assert float(times[1]) >= 200
    lab("heal")
    eventually(lambda: reaches(lab, 2, "node3"))


def test_counters(lab):
    lab.rping()
    assert lab.json("counters 1")["node1"]["rdma0"]["completions"] > 0
    lab("counters --reset")
    now = lab.json("counters")["node1"]["rdma0"]
    assert now["completions"] == 0 and now["live_qps"] == 1
    text = lab("counters --prometheus")
    assert 'pvrdma_completions_total{node="node1",device="rdma0"} 0\n' in text
    assert text.count("# TYPE pvrdma_live_qps gauge\n") == 1
    assert "pvrdma_switch_tx_drop_full_total" in text
    assert lab.json("top --count 1")["devices"]["node2/rdma1"]["up"]


@extended
def test_capture_keeps_the_latest(lab):
    with lab.start("capture --keep 1 x.pcap") as capture:
        capture.stderr.readline()
        serving = lab.start(f"run 1 {RPING} -s -C 50 -S 60000")
        lab("run 1 lab-await-listener")
        lab(f"run 2 {RPING} -c -C 50 -S 60000")
        assert serving.wait(60) == 0
        capture.terminate()
    for name in ("x.pcap.old", "x.pcap"):
        assert (lab.work / name).stat().st_size < 2 << 20
        assert "RC " in subprocess.check_output(
            ["tshark", "-r", lab.work / name], text=True)


@extended
def test_down_ends_a_frozen_node():
    with new_user() as user:
        user("up -n 1")
        os.kill(user.json("status")["nodes"][0]["pid"], signal.SIGSTOP)
