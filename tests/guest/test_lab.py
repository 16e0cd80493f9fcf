# SPDX-License-Identifier: GPL-2.0-or-later
"""pvrdma-lab, as a user runs it."""

import contextlib
import os
import pty
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from bare import REQUEST, bare_machine
from lab_user import LAB, RPING, new_user
from machines import boot
from programs import eventually
from pvrdma_lab.files import escaped
from served import stock_qemu


@pytest.fixture
def user():
    with new_user() as each:
        yield each


@pytest.fixture(scope="module")
def lab():
    with new_user() as each:
        each("up -n 2 --soft-roce 2 --loss 1 --delay 2 -p jq,iptables "
             "--memory 512")
        yield each


@contextlib.contextmanager
def traffic(lab):
    ends = [lab.start(f"run 1 {RPING} -s")]
    lab("run 1 lab-await-listener")
    ends.append(lab.start(f"run 2 {RPING} -c"))
    try:
        eventually(lambda: "rc, rts" in lab("status 1"))
        yield
        assert [end.poll() for end in ends] == [None, None]
    finally:
        for end in ends:
            end.kill()
            end.communicate()
    eventually(lambda: "rc, " not in lab("status 1"))


def test_status(lab):
    _, *nodes, links = lab("status").splitlines()
    assert links == "every link: loss 1%, delay 2 ms"
    assert [line.split()[:4] for line in nodes] == [
        ["1", "running", "pvrdma", "192.0.2.1"],
        ["2", "running", "Soft-RoCE", "192.0.2.2"]]
    assert "rxe0" in lab("run 2 ibv_devices")


def test_run_passes_everything_through(lab):
    data = bytes(range(256)) * 2000
    assert lab.attempt("run 1 'cat; echo oh >&2; exit 7'", data) == (
        7, data, "oh\n")
    assert lab("run 1 printf '[%s]' 'a b' '$c'") == "[a b][$c]"
    assert lab.attempt("run 1 'kill -9 $$'")[0] == 128 + 9


def test_run_without_standard_input(lab):
    with lab.start("run 1 'cat; echo end'",
                   preexec_fn=lambda: os.close(0)) as running:
        assert running.stdout.read() == b"end\n"


def test_shell_on_a_terminal(lab):
    ours, theirs = pty.openpty()
    with open(ours, "r+b", buffering=0) as terminal:
        shell = lab.start("shell 2", stdin=theirs, stdout=theirs)
        os.close(theirs)
        terminal.write(b"[ -t 0 -a $(hostname) = node2 ] && exit 5; exit\n")
        assert shell.wait(120) == 5


def test_folder_is_shared_and_package_added(lab):
    (lab.work / "in.json").write_text('{"answer": 42}')
    lab("run 1 'jq .answer in.json >out'")
    assert lab("run 2 cat out") == (lab.work / "out").read_text() == "42\n"


def test_a_node_is_an_ordinary_machine(lab):
    assert lab("run 1 'useradd -m ada && su ada -c \"echo 1 >/dev/shm/a && "
               "echo 2 >/tmp/a && cat /dev/shm/a /tmp/a && ibv_devinfo -l\"'"
               ).split()[:3] == ["1", "2", "1"]
    assert "Chain INPUT" in lab("run 1 iptables -L")
    assert "ext4" in lab("run 1 'modprobe -a ext4 ksmbd && lsmod'")
    (lab.work / "a").write_text("mapped\n")
    assert lab(f"run 1 ./{lab.put('map-file')} a") == "mapped\n"
    assert (lab.work / "a").read_text() == "Mapped\n"


def test_programs_for_todays_processors_run(lab):
    assert "x86-64-v3 (supported" in lab(
        "run 1 /lib64/ld-linux-x86-64.so.2 --help")
    subprocess.run(
        ["cc", "-O3", "-march=x86-64-v3", "-o", lab.work / "v3", "-xc", "-"],
        text=True, check=True, input="""int main(int n) {
            int sum = 0;
            for (int i = 0; i < 64 * n; i++) sum += i * n;
            return __builtin_popcount(sum);
        }""")
    assert lab.attempt("run 1 ./v3")[0] == bin(sum(range(64))).count("1")


def test_nodes_run_commands_on_each_other(lab):
    data = bytes(range(256)) * 1000
    assert lab.attempt(
        """run -e X="a'b" 1 ssh -x -o A=b node2 'cat; echo $X $PWD >&2; """
        "hostname >&2; exit 3'", data) == (3, data, "a'b /work\nnode2\n")


def test_run_keeps_what_it_is_asked_to(lab):
    (lab.work / "a b").mkdir()
    lab.variables["CHOSEN"] = "$(x) 'y'"
    with lab.start("run --user --here -e CHOSEN -e B=2 --tty 1 "
                   "'echo $(id -u) $PWD $CHOSEN $B; test -t 1'",
                   cwd=lab.work / "a b") as running:
        assert running.stdout.read().decode().strip() == (
            f"{os.getuid()} /work/a b $(x) 'y' 2")
    assert running.returncode == 0


@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_command(lab, end):
    with lab.start("run 1 'trap \"echo tidied; exit 4\" INT TERM; echo; "
                   "while :; do sleep 0.1; done'",
                   preexec_fn=lambda: signal.signal(end, signal.SIG_DFL)
                   ) as running:
        running.stdout.readline()
        running.send_signal(end)
        assert running.stdout.read() == b"tidied\n"
    assert running.returncode == 4


def test_timeout_ends_even_a_stubborn_command(lab):
    assert lab.attempt("run --timeout 2 1 'trap \"\" TERM; sleep 777'"
                       )[0] == 124
    eventually(lambda: "sleep 777" not in lab("run 1 ps"))


def test_many_commands_at_once_and_one_that_is_not_read(lab):
    for _ in range(9):
        assert "at most" in lab.attempt(f"run 1 {'x' * 70000}")[2]
    with lab.start("run 1 yes") as unread:
        waiting = [lab.start(f"run 1 'echo; read; echo {i}'")
                   for i in range(12)]
        for each in waiting:
            assert each.stdout.read(1) == b"\n"
        assert [int(each.communicate(b"\n")[0]) for each in waiting] == [
            *range(12)]
        unread.kill()


def test_delay(lab):
    fastest = re.search(r"= ([\d.]+)/", lab("run 1 ping -c 3 -i 0.1 node2"))
    assert float(fastest[1]) >= 4


def test_top_shows_the_loss_and_capture_the_frames(lab):
    with traffic(lab):
        eventually(lambda: "tx_retransmits" in lab("top --count 1"))
        eventually(lambda: re.search(r"node1/rdma0 +up +2 .* [1-9]\d*\n",
                                     lab("top --count 1")))
        lab("capture --seconds 3 roce.pcap")
    assert "RC Send Only" in subprocess.check_output(
        ["tshark", "-r", lab.work / "roce.pcap"], text=True)


def test_why_says_what_soft_roce_counts(lab):
    mark = lab("mark").strip()
    lab("fault 1 rnr")
    # Its server sends first, and unlike most allows no RNR retry.
    with lab.start("pair --port 7471 2 'ucmatose -C 1' "
                   "1 'ucmatose -C 1 -s node2'") as pair:
        try:
            eventually(lambda: "[rxe0] node2, RNR retries exceeded" in lab(
                f"why --since {mark}"))
        finally:
            lab("fault 1 --clear")
        pair.terminate()
    assert "node 2 has Soft-RoCE, which gives no causes" in lab("why")


def test_pair_gives_the_first_failure(lab):
    status, output, errors = lab.attempt(
        f"pair --port 7174 1 '{RPING} -s' 2 'echo oh; exit 3'")
    assert (status, output) == (3, b"oh\n")
    assert "node2: 'echo oh; exit 3' exited with 3" in errors


def test_migrate_keeps_commands_connections_and_files(lab):
    before = lab("status")
    with traffic(lab):
        assert "has moved" in lab("migrate 1")
        eventually(lambda: re.search(r"up +2 .* [1-9]\d*\n",
                                     lab("top --count 1")))
    assert lab("status") != before
    lab("run 1 touch moved")
    assert (lab.work / "moved").exists()


def test_own_vm_joins(lab, tmp_path):
    _, netdev, _, nic, _, device = shlex.split(lab("args 9"))
    # No socket's address can hold this user's folder.
    folder, = lab.runtime.iterdir()
    assert escaped(folder) in netdev
    (tmp_path / "lab").symlink_to(folder)
    netdev = netdev.replace(escaped(folder), "lab")
    assert nic.endswith("mac=52:54:00:00:00:09")
    with boot(tmp_path, {"netdev": "hubport,hubid=0", "device": None,
                         "options": ["-netdev", netdev.replace("net0", "lab"),
                                     "-device", nic.replace("net0", "lab")
                                     .replace("10.0", "f.0"),
                                     "-device", device.replace("10.1", "f.1")]}
              ) as (guest,):
        guest.run("lab-network pvrdma 9 9000")
        server = lab.start(f"run 1 {RPING} -s -C 3")
        lab("run 1 lab-await-listener")
        assert guest.run(f"{RPING} -c -v -C 3").count("ping data") == 3
        assert server.wait(120) == 0


@pytest.mark.parametrize("line, status, advice", [
    ("up", 125, "is up already"),
    ("run 3 true", 125, "nodes 1 to 2"),
    ("run 1", 125, "needs a command"),
    ("run --name other 1 true", 125, "start it with 'pvrdma-lab up'"),
    ("up -n 33", 2, "from 1 to 32"),
    ("up --soft-roce 3", 125, "nodes from 1 to 2"),
    ("up --fabric --loss 1", 125, "leave one or the other out"),
    ("up --host-root -p jq", 125, "install the packages in /"),
    ("up --root .", 125, "has no bin/sh"),
    ("up --kernel 5.4", 125, "6.1, 6.12, newest or a built kernel tree"),
    ("up --name other --property doorbells=x", 125, "trapped or polled"),
    ("link 1 1", 1, "two different nodes"),
    ("cut --device 1 1", 1, "--devices 2"),
    ("partition 1 1", 1, "only one group"),
    ("qmp 1 stop []x", 1, "a JSON object"),
    ("run 1 lab-await-listener --timeout 1 9", 1, "nothing listens on port 9"),
    ("args 2", 1, "choose a higher number"),
    ("top --qmp absent", 1, "is no QMP socket"),
])
def test_mistakes(lab, line, status, advice):
    got, _, errors = lab.attempt(line)
    assert got == status and advice in errors and "Traceback" not in errors


def test_top_on_any_qmp_socket(user):
    with bare_machine("-qmp", f"unix:{user.work}/qmp,server,nowait") as bare:
        assert not bare.succeeds(REQUEST, 0)
        assert re.search(r"qmp/rdma0 +down .*\n +bad_commands +1 in all",
                         user("top --qmp qmp --count 1 --interval 0.1"))


def test_up_with_a_command_gives_its_status(user):
    status, _, errors = user.attempt(
        f"up -n 1 --fabric -- {LAB} run 1 'echo oh >/dev/console; exit 9'")
    logs = re.search("the logs are in (.*)", errors)[1]
    assert status == 9 and "No device has seen a failure" in errors
    assert "oh" in Path(logs, "guest1.log").read_text()
    user.expect_nothing_left()


@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_up_leaves_nothing(user, end):
    with user.start("up", preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL)) as starting:
        eventually(lambda: list(user.runtime.glob("*/guest2.log")))
        starting.send_signal(end)
    user.expect_nothing_left()


@pytest.mark.extended
def test_stock_qemu(user):
    user(f"up --qemu {stock_qemu()} --devices 2")
    assert "ivshmem" in user.attempt(
        """qmp 1 migrate '{"uri": "file:state"}'""")[2]
    user("cut --device 1 1")
    eventually(lambda: user("run 1 cat /sys/class/net/eth1/carrier") == "0\n")
    with traffic(user):
        eventually(lambda: re.search(r"node1\S* +up +2 .* [1-9]\d*\n",
                                     user("top --count 1")))
        qmp, = user.runtime.glob("*/qmp")
        assert "node2 " in user(f"top --qmp '{qmp}' --count 1")
        user("capture --seconds 2 roce.pcap")
        assert "would lose the device" in user.attempt("migrate 1")[2]
    assert "RC Send Only" in subprocess.check_output(
        ["tshark", "-r", user.work / "roce.pcap"], text=True)


def test_old_stock_qemu_is_refused(user):
    old = user.work / "qemu"
    old.write_text("#!/bin/sh\necho QEMU emulator version 10.1.0\n")
    old.chmod(0o755)
    assert "needs 10.1.1 or later" in user.attempt(f"up --qemu {old}")[2]
