# SPDX-License-Identifier: GPL-2.0-or-later
"""How the command and the API read what users type."""

from pathlib import Path

import pytest
from lab_user import new_user
from pvrdma_lab import Lab, qemu
from pvrdma_lab.api import rules as added_rules
from pvrdma_lab.cli.parser import parse_arguments
from pvrdma_lab.errors import LabError
from pvrdma_lab.options import Options
from served import stock_qemu


def parsed(monkeypatch, *words):
    monkeypatch.setattr("sys.argv", ["pvrdma-lab", *words])
    return vars(parse_arguments())


@pytest.mark.parametrize("typed, clean", [
    ("fault|1|--device|0|drop|count=1", "fault|--device|0|1|drop|count=1"),
    ("fault|1|drop|--name|x|count=1", "fault|--name|x|1|drop|count=1"),
    ("cut|1|--device|1|2", "cut|--device|1|1|2"),
    ("heal|Node1|--device|1|node2", "heal|--device|1|1|2"),
    ("partition|1, 2,|--name|x|3", "partition|--name|x|1,2|3"),
    ("qmp|1|stop|--name|x|{ }", "qmp|--name|x|1|stop|{ }"),
    ("run|-u|1|--timeout|5|--name|x|ls|-t", "run|-u|--timeout=5|--name=x|1|"
     "ls|-t"),
    ("up|-p|jq, gcc|--soft-roce|1 node2", "up|-p|jq,gcc|--soft-roce|1,2"),
    ("up|--logs=~/x", "up|--logs=/home/x"),
    ("up|--property|faults=drop|--property|faults = delay",
     "up|--property|faults=drop; delay"),
])
def test_as_if_it_were_clean(monkeypatch, typed, clean):
    monkeypatch.setenv("HOME", "/home")
    assert parsed(monkeypatch, *typed.split("|")) == parsed(
        monkeypatch, *clean.split("|"))


@pytest.mark.parametrize("typed, cause", [
    *((f"up|{option}=", "the path is empty")
      for option in ("--root", "--qemu", "--kernel", "--logs")),
    *((f"link|1|2|--delay={value}", "not a number from 0 to 1000")
      for value in ("inf", "nan", "-1", "", "1e999", "5ms")),
    ("up|--memory|2G", "'2G' is not a whole number from 512"),
    ("up|--soft-roce|,", "is not a node"), ("crash|first", "is not a node"),
    ("up|--cpus 2", "as two arguments"),
    ("up|--property|mtu=1500", "the lab sets mtu= itself"),
    ("top|--qmp|127.0.0.1:99999", "from 1 to 65535"),
    ("capture|", "the path is empty"),
    ("counters|--json|--prometheus", "not allowed with"),
    ("--name|x|status", "--name goes after the command"),
    ("run|1|--timeuot|5|ls", "unrecognized arguments: --timeuot"),
])
def test_refused_with_its_cause(monkeypatch, capsys, typed, cause):
    with pytest.raises(SystemExit):
        parsed(monkeypatch, *typed.split("|"))
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("typed, clean", [
    ({"nodes": "3", "loss": "0.5"}, {"nodes": 3, "loss": 0.5}),
    ({"soft_roce": 2}, {"soft_roce": [2]}),
    ({"soft_roce": "node1, 2"}, {"soft_roce": [1, 2]}),
    ({"packages": "jq gcc"}, {"packages": ["gcc", "jq"]}),
    ({"kernel": 6.12, "accel": "TCG"}, {"kernel": "6.12", "accel": "tcg"}),
    ({"logs": Path("~/x"), "share": False},
     {"logs": "/home/x", "share": None}),
    ({"properties": {"hostile_timing": True, "faults": ["drop", "ecn"]}},
     {"properties": {"hostile-timing": "on", "faults": "drop; ecn"}}),
])
def test_options_as_if_they_were_clean(monkeypatch, typed, clean):
    monkeypatch.setenv("HOME", "/home")
    assert vars(Options(**typed)).items() >= clean.items()


@pytest.mark.parametrize("options, cause", [
    ({"hostroot": True}, "no option 'hostroot': use nodes, .* host_root"),
    ({"nodes": 0}, "nodes: '0' is not a whole number from 1 to 32"),
    ({"memory": 600.5}, "not a whole number"),
    ({"loss": float("nan")}, "not a number from 0 to 100"),
    ({"provider": "rxe"}, "not one of extended, stock"),
    ({"host_root": True, "root": "/usr"}, "not both"),
    ({"share": "/dev/null"}, "is no folder"),
    ({"properties": "mtu=1"}, "properties is a dict"),
    ({"properties": {"a=b,mtu": 1}}, "no property's name"),
    ({"name": "../x"}, "no lab's name"),
])
def test_options_refused_with_their_cause(options, cause):
    with pytest.raises(LabError, match=cause):
        Lab(**options)


@pytest.mark.parametrize("has_kvm, wanted, chosen", [
    (True, "auto", "kvm"), (True, "tcg", "tcg"), (False, "auto", "tcg"),
    (True, "tcg-single", "tcg,thread=single")])
def test_the_accelerator(monkeypatch, has_kvm, wanted, chosen):
    monkeypatch.setattr(qemu, "has_kvm", lambda: has_kvm)
    assert qemu.accelerator(wanted)[:2] == ["-accel", chosen]


def test_kvm_that_is_asked_for_and_missing(monkeypatch):
    monkeypatch.setattr(qemu, "has_kvm", lambda: False)
    with pytest.raises(LabError, match="right to open /dev/kvm"):
        qemu.accelerator("kvm")


def test_a_rule_goes_to_both_devices_or_to_neither():
    held = []

    def execute(command, id=None, **_):
        if command == "query-rdma-faults":
            return [{"id": each, "rule": 1} for each in held]
        if id == "full":
            raise LabError("a device has at most 64 rules")
        (held.append if command == "rdma-inject" else held.remove)(id)
        return {"rule": 1}

    with pytest.raises(LabError, match="at most 64"):
        added_rules.add(execute, dict.fromkeys(("empty", "full"),
                                               {"fault": "drop"}))
    assert not held


@pytest.fixture(scope="module", params=[
    "built in", pytest.param("server", marks=pytest.mark.extended)])
def lab(request):
    with new_user() as user:
        user("up -n 1 --memory 512 --no-share --devices 2 --property "
             "'faults=drop PEER=Node1;ecn' "
             + f"--qemu {stock_qemu()}" * (request.param == "server"))
        yield user


def rules(lab, device):
    return [f"{rule['rule']} {rule['fault']} {rule['arguments']}".strip()
            for rule in lab.json(f"fault 1 --device {device}")]


@pytest.mark.parametrize("line, cause", [
    ("fault 1 delay ms=inf", "a whole number from 1 to 3600000"),
    ("fault 1 drop count=-1", "a whole number from 1"),
    ("fault 1 drop probability=nan", "from 0 to 1"),
    ("fault 1 drop peer=node2", "nodes 1 to 1"),
    ("fault --clear 1 1 9", "there is no rule 9"),
    ("fault --clear 1 explode", "use completion-error"),
    ("fault --clear 1 ''", "use completion-error"),
    ("""qmp 1 rdma-clear-faults '{"id": "x", "rule": NaN}'""", "only finite"),
    ("qmp 1 rdma-clear-faults []", "a JSON object"),
])
def test_a_command_that_fails_changes_nothing(lab, line, cause):
    before = lab.json("fault 1")
    status, _, errors = lab.attempt(line)
    assert status == 1 and cause in errors
    assert len(before) == 4 and lab.json("fault 1") == before


def test_rules_on_two_devices(lab):
    """It changes the rules, so it comes last."""
    assert rules(lab, 0) == ["1 drop peer=192.0.2.1", "2 ecn"]
    assert rules(lab, 1) == ["1 drop peer=198.51.100.1", "2 ecn"]
    lab("fault --clear 1 1")
    lab("fault 1 --device 1 'Delay  MS=5'")
    assert rules(lab, 0) == ["2 ecn"]
    assert rules(lab, 1) == ["2 ecn", "3 delay ms=5"]
    lab("fault --clear 1 reorder peer=node1")
    assert rules(lab, 0) == ["3 reorder peer=192.0.2.1"]
    assert rules(lab, 1) == ["4 reorder peer=198.51.100.1"]
    lab("fault 1 --clear")
    assert lab.json("fault 1") == []
