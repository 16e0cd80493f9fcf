# SPDX-License-Identifier: GPL-2.0-or-later
"""What QEMU accepts, and what it says when it does not."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from bare import bare_machine
from nested import MUX
from programs import descriptors, eventually
from pvrdma_lab.errors import LabError
from pvrdma_lab.files import QEMU, TOP

NETDEV = "-netdev hubport,id=net0,hubid=0"
VMXNET3 = "-device vmxnet3,addr=10.0,multifunction=on"
NIC = f"{NETDEV} {VMXNET3},netdev=net0"
PVRDMA = "-device pvrdma,id=rdma0,addr=10.1"
VERBS = f"{PVRDMA},ibdev=absent0"
SHARED = ("-m 128M -object memory-backend-memfd,id=ram,size=128M,share=on "
          "-machine memory-backend=ram")


def start(arguments, machine="q35"):
    commands = [{"execute": "qmp_capabilities"},
                {"execute": "qom-get", "id": "stats",
                 "arguments": {"path": "rdma0", "property": "stats"}},
                {"execute": "quit"}]
    return subprocess.run(
        [QEMU, "-M", machine, "-nodefaults", "-display", "none", "-S",
         "-qmp", "stdio", *arguments.split()], timeout=60, text=True,
        input="\n".join(map(json.dumps, commands)), capture_output=True)


def stats(qemu):
    assert qemu.returncode == 0, qemu.stderr
    return next(answer["return"]
                for answer in map(json.loads, qemu.stdout.splitlines())
                if answer.get("id") == "stats")


@pytest.mark.parametrize("machine", ["q35", "pc"])
@pytest.mark.parametrize("arguments", [
    f"{NIC} {PVRDMA}",
    f"{PVRDMA} {NIC}",
    f"{NIC} {PVRDMA},dev-caps-max-qp=65535,dev-caps-max-mr-size=64M,"
    "dev-caps-max-srq=0,poll-wait-us=0",
])
def test_accepted(arguments, machine):
    assert set(stats(start(arguments, machine)).values()) == {0}


@pytest.mark.parametrize("arguments, fix", [
    (PVRDMA, "-device vmxnet3,netdev=ID,addr=10.0,multifunction=on"),
    (f"-device virtio-serial,addr=10.0,multifunction=on {PVRDMA}",
     "needs a vmxnet3 in function 0"),
    ("-device pvrdma,addr=11.0", "put it at addr=11.1"),
    (f"{VMXNET3} {PVRDMA}", "give the vmxnet3 netdev=ID"),
    (f"{NIC} {PVRDMA} -device pvrdma,addr=10.2", "its own slot"),
    (f"{NIC} {PVRDMA},dev-caps-max-qp=65536", "use 3 to 65535"),
    (f"{NIC} {PVRDMA},dev-caps-max-cq=0", "use 2 to"),
    (f"{NIC} {PVRDMA},dev-caps-max-mr-size=2G", "use 4096 to 1073741824"),
    (f"{NIC} {PVRDMA},dev-caps-qp-rd-atom=256", "use 1 to 255"),
    (f"{NIC} {PVRDMA},poll-wait-us=1001", "use 0 to 1000"),
    (f"{NIC} {PVRDMA},doorbells=muted", "use trapped or polled"),
    (f"{NIC} {PVRDMA},fabric-copies=1", "with fabric=DIR"),
    (f"{NIC} {PVRDMA},fabric=x,fabric-copies=3", "fabric-copies= is 2"),
    (f"{NIC} {PVRDMA},fabric=/dev/null", "a directory that QEMU can write"),
    (f"{NIC} {VERBS},fabric=.", "remove one of them"),
    (f"{NIC} {VERBS},doorbells=polled", "use doorbells=trapped"),
    (f"{NIC} {PVRDMA},netdev=eth0", "add ibdev=NAME"),
    (f"{NIC} {PVRDMA},trust-guest=on", "add ibdev=NAME"),
    (f"{NIC} {PVRDMA},migration=refuse", "migrates with its connections"),
    (f"{NIC} {VERBS},migration=on", "use refuse or reconnect"),
    (f"{NIC} {VERBS}", "memory-backend-memfd,id=ram,size=SIZE,share=on"),
    (f"{SHARED} -object memory-backend-ram,id=more,size=1M {NIC} {VERBS}",
     "'more' is private"),
    (f"{SHARED} -device intel-iommu {NIC} {VERBS}", "bypass_iommu=on"),
    (f"{SHARED} {NIC} {VERBS}", "no RDMA device 'absent0'"),
    (f"{SHARED} {NIC} {VERBS},gid-prefixes=192.0.2.0/33", "not an address"),
    (f"{SHARED} -chardev null,id=mux {NIC} {VERBS},mad-chardev=mux",
     "-chardev socket,id=ID,path="),
])
def test_refused_in_one_line(arguments, fix):
    qemu = start(arguments)
    errors = [line for line in qemu.stderr.splitlines()
              if "warning:" not in line]
    assert qemu.returncode == 1
    assert len(errors) == 1 and fix in errors[0], qemu.stderr


def test_user_netdev_is_warned_of():
    qemu = start(f"-netdev user,id=net0,restrict=on {VMXNET3},netdev=net0 "
                 + PVRDMA)
    assert "-netdev user cannot carry RoCE" in qemu.stderr


@pytest.mark.parametrize("mistake", [
    {"dev-caps-max-qp": 1}, {"poll-wait-us": 1001}, {"doorbells": "muted"},
    {"doorbells": "polled", "fabric-copies": 0}, {"ibport": 2},
    {"addr": "0.0"}], ids=lambda mistake: min(mistake))
def test_failed_start_up_leaks_nothing(tmp_path, mistake):
    """"make test-sanitized" also finds leaked memory here."""
    def held():
        tasks = Path(f"/proc/{machine.process.pid}/task").glob("*/comm")
        return (descriptors(machine), list(tmp_path.iterdir()),
                [task for task in tasks if "pvrdma" in task.read_text()])

    with bare_machine("-device", "pcie-root-port,id=slot0") as machine:
        before = held()
        for _ in range(10):
            with pytest.raises(LabError):
                machine.monitor.execute("device_add", **{
                    "driver": "pvrdma", "bus": "slot0", "addr": "0.1",
                    "fabric": str(tmp_path)} | mistake)
        eventually(lambda: held() == before)
        assert len(machine.monitor.execute("query-rdma")) == 1


def test_every_counter_is_documented():
    page = (TOP / "docs/counters.md").read_text()
    first_column = re.findall(r"^\|([^|]*)", page, re.MULTILINE)
    documented = re.findall(r"`(\w+)`", "".join(first_column))
    assert sorted(documented) == sorted(stats(start(f"{NIC} {PVRDMA}")))


@pytest.mark.parametrize("arguments, status, text", [
    ("--help", 0, "--add-addresses=PREFIXES"),
    ("", 2, "name the RDMA adapter with -d"),
    ("-d absent0 --allow 192.0.2.0/", 2, "not an address or a prefix"),
    ("-d absent0", 1, "no RDMA device 'absent0'"),
])
def test_multiplexer_options(arguments, status, text):
    mux = subprocess.run([MUX, *arguments.split()], text=True, timeout=60,
                         stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert mux.returncode == status and text in mux.stdout, mux.stdout
