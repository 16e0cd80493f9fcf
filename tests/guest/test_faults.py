# SPDX-License-Identifier: GPL-2.0-or-later
"""Faults on demand and their causes, under real programs and kernels."""

import re
import subprocess

import pytest
from bare import bare_machine
from cables import boot_pair
from lab_user import LAB, RPING, new_user, rping
from programs import PROGRAMS, eventually
from pvrdma_lab.errors import LabError
from pvrdma_lab.files import TOP
from served import stock_qemu
from storage import FIO, NFS, NVME, check_fio

slow, extended = pytest.mark.slow, pytest.mark.extended
# These sizes make writes overlap. Storage keeps no order among writes that are
# in flight together, over TCP either, so fio must not issue such a pair.
OVERLAPPING = "--bssplit=4k/70:36k/30 --serialize_overlap=1"
BUG = "if (!place.rkey) {"
ALL_RIGHT = "200 of 200 records are right\n"
FAILURE = {"fault": "qp-error", "after": 300}
SOMETIMES = {"probability": 0.005, "seed": 1}
# The guest's kernel can have no SRQ, and hangs on a CQ that has failed.
STORAGE_RULES = {
    "completion-error": [{"fault": "completion-error", "after": 300,
                          "status": "retry-exc-err", "count": 1}],
    **{name: [FAILURE | {"fault": name}]
       for name in ("qp-error", "device-fatal")},
    "command-error": [FAILURE, {"fault": "command-error", "count": 1,
                                "command": "create-qp"}],
    "rnr": [{"fault": "rnr", "after": 100, "count": 1}],
    "stall": [{"fault": "stall", "queue": queue, "ms": 300, "after": 100,
               "count": 2} for queue in ("requests", "completions")],
    **{name: [SOMETIMES | {"fault": name}] for name in (
        "drop", "delay", "duplicate", "reorder", "corrupt", "ecn")}}


@pytest.fixture(scope="module", params=[
    pytest.param("", id="built in"), pytest.param("--fabric", marks=extended),
    pytest.param("server", marks=extended)])
def user_and_lab(request):
    options = ({"qemu": stock_qemu()} if request.param == "server"
               else {"fabric": request.param == "--fabric"})
    with new_user() as user, user.lab(**options) as lab:
        yield user, lab


@pytest.fixture
def user(user_and_lab):
    return user_and_lab[0]


@pytest.fixture
def lab(user_and_lab):
    return user_and_lab[1]


def build_journal(user, source):
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", "-xc", "-", "-o",
                    user.work / "journal", "-lrdmacm", "-libverbs"],
                   input=source, text=True, check=True)


def test_the_manuals_example(user):
    source = (TOP / "docs/examples/journal.c").read_text()
    rule = re.search(r"pvrdma-lab (fault 2 .*)",
                     (TOP / "docs/faults.md").read_text())[1]
    build_journal(user, source)
    with user.start("run 1 ./journal") as server:
        user("run 1 lab-await-listener 7471")
        assert user("run 2 ./journal node1") == ALL_RIGHT
        user(rule)
        assert user.attempt("run 2 ./journal node1")[:2] == (
            1, b"gave up at record 100\n")
        assert re.search(
            r"node2 QP 0x\w+, WRITE wr_id 0: remote access error\n.*\n  node1 "
            r"refused it: rkey 0x\w+ is stale: its region has been",
            user("why"))
        assert [rule["hits"] for rule in user.json("fault 2")] == [1]
        build_journal(user, source.replace(BUG, "{"))
        user("fault 2 --clear")
        user(rule)
        assert user("run 2 ./journal node1") == ALL_RIGHT
        assert "1 hits" in user("fault 2")
        server.terminate()
    user("fault 2 --clear")


def test_a_lost_rep_and_a_rejection(lab):
    assert lab.node(2).run(f"{RPING} -c").returncode
    assert "rejected\n  reason 8: nothing listens" in str(lab.why())
    with lab.node(1).fault("drop message=rep count=1 peer=node2") as rule:
        rping(lab)
        assert rule.hits == 1


def test_a_stuck_qp_says_what_it_waits_for(lab):
    stall = lab.node(2).fault("stall", opcode="send")
    with lab.node(1).serve(f"{RPING} -s -C 1", 7174) as server, \
            lab.node(2).start(f"{RPING} -c -C 1") as client:
        eventually(lambda: "waits for the end of rule" in str(lab.why()))
        stall.remove()
        assert (server.wait(60), client.wait(60)) == (0, 0)


def test_events_reach_a_program(lab):
    with lab.node(1).start("ibv_asyncwatch") as watcher:
        watcher.stdout.readline()
        with lab.node(1).fault("device-fatal"):
            assert "IBV_EVENT_DEVICE_FATAL" in watcher.stdout.readline()
    rping(lab)


@pytest.mark.parametrize("rule, advice", [
    ("1 explode", "use completion-error, qp-error"),
    ("1 drop colour=red", "min-size"), ("1 drop probability=2", "0 to 1"),
    ("1 drop status=x", "message, direction"), ("3 drop", "no node 3")])
def test_wrong_rules(user, rule, advice):
    assert advice in user.attempt(f"fault {rule}")[2]


@extended
def test_rules_from_boot_and_the_cause_of_a_failed_command():
    with new_user() as user:
        status, _, errors = user.attempt(
            "up -n 1 --property 'faults=drop count=1; command-error "
            f"command=reg-mr min-size=4096' -- {LAB} run 1 "
            "ibv_rc_pingpong -g 1")
    assert status == 1
    assert "node1, CREATE_MR failed\n  injected by rule 2\n" in errors


def test_monitor_commands():
    with bare_machine("-global", "pvrdma.faults=drop qp=0x11") as bare:
        ask = bare.monitor.execute
        assert ask("rdma-inject", id="rdma0", fault="delay",
                   probability=0.25) == {"rule": 2}
        ask("rdma-clear-faults", rule=1)
        assert [(each["fault"], each["arguments"]) for each in ask(
            "query-rdma-faults")] == [("delay", "probability=0.25")]
        with pytest.raises(LabError, match="there are: rdma0"):
            ask("rdma-inject", id="other", fault="drop")
        with pytest.raises(LabError, match="no rule 1"):
            ask("rdma-clear-faults", id="rdma0", rule=1)


@pytest.fixture(scope="module")
def hostile():
    device = {"device": "pvrdma,hostile-timing=on,check-buffers=on"}
    with boot_pair("stream", first=device, second=device) as guests:
        for guest in guests:
            guest.configure("pvrdma", 9000)
        yield guests


@extended
@pytest.mark.threads
@pytest.mark.parametrize("program", PROGRAMS)
def test_correct_programs_pass_with_hostile_timing(hostile, program):
    PROGRAMS[program](*hostile)


@slow
@pytest.mark.parametrize("fault", STORAGE_RULES)
@pytest.mark.parametrize("protocol", ["nvme", "nfs"])
def test_storage_survives(cluster, protocol, fault):
    (target, initiator, _), _ = cluster
    ask = initiator.monitor.execute
    with {"nvme": NVME, "nfs": NFS}[protocol].attached(target,
                                                       initiator) as path:
        try:
            for rule in STORAGE_RULES[fault]:
                ask("rdma-inject", id="rdma0", **rule)
            command = f"{FIO.format(path=path, mebibytes=8)} {OVERLAPPING}"
            fio = initiator.start(command, 200).wait(230)
            if (protocol, fault) == ("nfs", "command-error"):
                assert "Bad address" in fio.output
                fio = initiator.start(command, 200).wait(230)
            check_fio(fio.check())
            assert all(rule["hits"] for rule in ask("query-rdma-faults"))
        finally:
            ask("rdma-clear-faults")
