# SPDX-License-Identifier: GPL-2.0-or-later
"""The Python API's commands and captures, and a lab that explains itself."""

import io
import os
import re
import signal
import subprocess
import time

import pytest
from lab_user import LAB, RPING, new_user, rping
from programs import eventually
from pvrdma_lab import Lab, LabError
from pvrdma_lab.api import pair

DATA = bytes(range(256)) * 2000
PINGPONG = "ibv_rc_pingpong -g 1"
# The stock driver follows a null pointer at the next netdev once its vmxnet3
# is gone. That happens in a worker, so the command ends well.
OOPS = ("echo 1 >/sys/bus/pci/devices/0000:00:10.0/remove; ip link add type "
        "veth & until dmesg | grep -q 'end trace'; do sleep 0.1; done")


@pytest.fixture(scope="module")
def lab(user):
    with user.lab(provider="stock", accel="tcg") as each:
        yield each


@pytest.fixture
def node(lab):
    return lab.nodes[0]


@pytest.fixture
def why(lab):
    """Of this test alone."""
    mark = lab.mark()
    return lambda: str(lab.why(mark))


def test_run(node):
    done = node.run("hostname; echo oh >&2; exit 7")
    assert isinstance(done, subprocess.CompletedProcess)
    assert (done.returncode, done.stdout, done.stderr) == (
        7, "node1\n", "oh\n")
    assert node.run("cat", input=DATA, text=False).stdout == DATA
    assert node.run("head -c 2", input="ab" * 10**6).stdout == "ab"
    assert node.run("echo a; echo b >&2",
                    stderr=subprocess.STDOUT).stdout.split() == ["a", "b"]
    with pytest.raises(subprocess.CalledProcessError):
        node.run("false", check=True)


def test_words_folders_and_variables_stay_text(node, user):
    odd = "a 'b' $(c);"
    (user.work / odd).mkdir()
    assert node.run(["printf", "[%s]", odd, 1]).stdout == f"[{odd}][1]"
    assert node.run(["echo a"]).returncode == 127
    assert node.run('echo "$PWD/$X"', cwd=odd, env={"X": odd}).stdout == (
        f"{node.path(user.work / odd)}/{odd}\n")


def test_files_as_streams(node, tmp_path):
    (tmp_path / "in").write_bytes(DATA)
    with open(tmp_path / "in") as source, open(tmp_path / "out", "w") as sink:
        process = node.start("cat", stdin=source, stdout=sink)
    assert process.wait(60) == 0 and (tmp_path / "out").read_bytes() == DATA


def test_start(node):
    process = node.start("trap 'echo bye; exit 4' TERM; read a; echo $a$a; "
                         "while :; do sleep 0.1; done")
    process.stdin.write("x\n")
    assert process.stdout.readline() == "xx\n" and process.poll() is None
    with pytest.raises(subprocess.TimeoutExpired):
        process.communicate(timeout=0.01)
    process.terminate()
    assert process.communicate()[0] == "bye\n" and process.returncode == 4


def test_output_that_is_not_read_stops_nothing(node):
    process = node.start("yes | head -c 2000000")
    assert process.wait(60) == 0 and process.stdout.read() == "y\n" * 10**6


def test_a_timeout_ends_the_command(node):
    with pytest.raises(subprocess.TimeoutExpired):
        node.run("sleep 777", timeout=0.5)
    eventually(lambda: "sleep 777" not in node.run("ps").stdout)


def test_commands_leave_no_descriptors(node):
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(3):
        node.run("true", capture_output=False)
    with pytest.raises(LabError, match="at most"):
        node.run("x" * 70000)
    assert len(os.listdir("/proc/self/fd")) == before


@pytest.mark.parametrize("call, cause", [
    (lambda lab: lab.cut(0, 1), "no node 0: the lab has nodes 1 to 2"),
    (lambda lab: lab.link(1, 2, loss=101), "from 0 to 100"),
    (lambda lab: lab.node(1).run([]), "is empty"),
    (lambda lab: lab.node(1).run("a\0b"), "null byte"),
    (lambda lab: lab.node(1).fault("drop", colour=1), "use KEY=VALUE"),
    (lambda lab: lab.node(1).fault("drop", count="1 ms=1"), "no space"),
    (lambda lab: lab.node(1).path("/usr"), "do not have /usr"),
    (lambda lab: lab.capture(io.BytesIO(), keep=1), "needs a file"),
    (lambda lab: Lab.attach("absent"), "is not up"),
])
def test_mistakes(lab, call, cause):
    with pytest.raises(LabError, match=cause):
        call(lab)


@pytest.mark.parametrize("status", [0, 3])
def test_a_server_that_ends_is_not_waited_for(node, status):
    with pytest.raises(LabError, match=f"exited with {status} before it "
                                       "listened\noh$"):
        node.serve(f"echo oh; exit {status}", 7174, timeout=10**5)


def test_a_server_that_never_listens_is_ended(node):
    with pytest.raises(LabError, match="has not listened in 0.5 s"):
        node.serve("sleep 778", 7174, timeout=0.5)
    assert "sleep 778" not in node.run("ps").stdout


def test_pair_with_a_server_that_stays(lab, monkeypatch):
    ends = (1, f"{RPING} -s -P", 2, f"{RPING} -c -v -C 2")
    done = lab.pair(*ends, stop_server=True)
    assert done.client.stdout.count("ping data") == 2 and not done.returncode
    monkeypatch.setattr(pair, "SERVER_SECONDS", 0)
    with pytest.raises(LabError, match="goes on after its client"):
        lab.pair(*ends)


def test_pair_ends_a_client_whose_server_has_failed(lab):
    done = lab.pair(1, f"{RPING} -s -C 1; exit 5",
                    2, f"{RPING} -c -C 1; sleep 999", check=False)
    assert done.returncode == done.server.returncode == 5


def test_capture(lab, tmp_path):
    with lab.capture(tmp_path / "a.pcap", snaplen=64):
        rping(lab)
    lab.node(1).run("ping -c 1 node2", check=True)
    frames = [line.split("\t") for line in subprocess.check_output(
        ["tshark", "-r", tmp_path / "a.pcap", "-Tfields", "-eframe.len",
         "-eframe.cap_len", "-eip.proto", "-einfiniband.bth.opcode"],
        text=True).splitlines()]
    assert all(int(kept) == min(int(whole), 64) for whole, kept, *_ in frames)
    assert max(int(whole) for whole, *_ in frames) > 64
    assert "1" not in [protocol for *_, protocol, _ in frames]
    # rping's server answers each of three pings with a WRITE.
    assert [opcode for *_, opcode in frames].count("10") >= 3


def test_why_has_times_and_devices_and_only_what_is_new(lab):
    for count in (2, 1):
        before, mark = time.time(), lab.mark()
        assert lab.why(mark).failures == []
        with lab.node(1).fault("command-error", command="alloc-pd"):
            for _ in range(count):
                assert lab.node(1).run(PINGPONG).returncode
        found = {each["source"]: each for each in lab.why(mark).failures}
        assert found["rdma0"]["count"] == count
        assert before < found["rdma0"]["time-ms"] / 1000 < time.time()
    assert re.search(r"^\d\d:\d\d:\d\d\.\d{3} \[rdma0\] node1, CREATE_PD "
                     "failed\n", str(lab.why(mark)), re.M)


def test_an_rnr_nak_is_not_called_exceeded(lab):
    mark = lab.mark()
    with lab.node(1).fault("rnr", count=1):
        lab.pair(1, f"{PINGPONG} -c -n 2", 2, f"{PINGPONG} -c -n 2 node1")
    nak, = (each for each in lab.why(mark).failures
            if "injected" in each["cause"])
    assert "RNR NAK" in nak["what"] and "exceeded" not in str(nak)


def test_why_shows_the_cut_before_the_failure(lab, why):
    with lab.node(1).serve(f"{PINGPONG} -n 99999999"), \
            lab.node(2).start(f"{PINGPONG} -n 99999999 node1"):
        eventually(lambda: lab.node(1).status()[0]["objects"]["qps"] == 2)
        with lab.node(2).fault("stall", opcode="send"):
            eventually(lambda: "waits for the end of rule" in why())
            lab.cut(1, 2)
        eventually(lambda: "retries exceeded" in why())
    assert re.search(r"(?s)\[lab\] node1 to node2: cut\n.*transport retries "
                     "exceeded.*\nNow: node1 to node2: cut\n", why())
    lab.heal()


def test_why_has_the_drivers_refusal(node, why):
    assert node.run("ibv_uc_pingpong").returncode
    assert re.search(r"\[kernel\] node1, the driver refused.*\n  queuepair "
                     "type 3 not supported\n", why())


def test_a_kill_for_memory_is_named(lab, user, why):
    status, _, errors = user.attempt(
        "run 1 'echo 1000 >/proc/self/oom_score_adj; "
        "echo f >/proc/sysrq-trigger; exec sleep 999'")
    assert status == 137 and "node1: Out of memory: Killed process" in errors
    assert "node1, out of memory: the kernel killed" in why()


def test_a_guest_cannot_steer_the_terminal(lab, node):
    mark = lab.mark()
    node.run(r"printf '<3>rdma_rxe: \033[2Jx\n' | tee /dev/console; false")
    report = "".join(lab.report(mark).values())
    assert report.count("  [2Jx\n") == 1 and "\033" not in report


@pytest.mark.parametrize("end", ["crash", "panic"])
def test_why_remembers_a_node_that_has_ended(lab, why, end):
    node = lab.node(2)
    node.fault("command-error", command="alloc-pd")
    node.run(f"{PINGPONG}; echo last words of {end} >/dev/kmsg")
    if end == "crash":
        node.crash()
        assert "node 2 has stopped" in why()
        node.reboot()
    else:
        assert node.start("echo c >/proc/sysrq-trigger").wait(60) == 125
        assert "node2, its kernel panicked\n  sysrq" in why()
    assert "[rdma0] node2, CREATE_PD failed\n" in why()
    assert f"last words of {end}" in node.kernel_log()
    rping(lab)


def test_why_names_a_qemu_that_was_killed(lab, why):
    os.kill(lab.status()["nodes"][1]["pid"], signal.SIGKILL)
    eventually(lambda: "node2, its QEMU was killed by signal 9" in why())
    lab.node(2).reboot()


def test_an_oops_fails_up_with_a_command():
    with new_user() as user:
        up = "up -n 1 --provider stock --memory 512"
        command = f'-- {LAB} run 1 "{OOPS}"'
        status, _, errors = user.attempt(f"{up} {command}")
        assert status == 125 and re.search(
            r"node1, its kernel oopsed\n  BUG: kernel NULL pointer.*, in "
            "pvrdma_netdevice_event_work", errors)
        user(f"{up} --allow-oops {command}")
