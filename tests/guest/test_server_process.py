# SPDX-License-Identifier: GPL-2.0-or-later
"""pvrdma-server's command line and its sockets."""

import re
import socket
import stat
import subprocess

import pytest
from programs import eventually
from pvrdma_lab.errors import LabError
from pvrdma_lab.files import QEMU, SERVER
from pvrdma_lab.processes import connect
from pvrdma_lab.server import Server
from served import running_server

VM = "a,mac=52:54:00:00:00:01"
FRAME = bytes([0, 0, 0, 60, *[255] * 6, 2, *range(53)])


@pytest.mark.parametrize("arguments, advice", [
    (["--vm", "a"], "give it mac="),
    (["--vm", VM, "--vm", VM.replace("a", "b", 1)], "its own mac="),
    (["--vm", f"{VM},doorbell=polled"], "doorbell= is unknown: use id, mac"),
    (["--vm", f"{VM},mtu=1500,mtu=9000"], "mtu= is given twice"),
    (["--vm", f"{VM},dev-caps-max-qp=1"], "use 3 to 65535"),
    (["--vm", f"{VM},addr=20.1"], "from 1 to 1f"),
    (["--vm", f"{VM},addr=10.0"], "function 1"),
    (["--vm", f"{VM},ibport=2"], "add ibdev=NAME"),
    (["--vm", f"{VM},fabric=/dev/null/x"], "must be a directory"),
    (["--vm", f"{VM},ibdev=absent0"], "absent0"),
    (["--uplink", "user"], "use tap,ifname=NAME"),
    (["--uplink", "stream,addr.type=unix"], "addr.path=PATH"),
    (["--uplink", "tap"], "needs ifname="),
    (["--capture", "/dev/null/x"], "--capture /dev/null/x"),
    (["--dir", "/dev/shm"], "a folder of its own"),
    (["stray"], "not an option"),
])
def test_mistake(tmp_path, arguments, advice):
    ended = subprocess.run(
        [SERVER, "--dir", tmp_path, *arguments], text=True,
        capture_output=True, timeout=60)
    assert ended.returncode in (1, 2) and advice in ended.stderr
    assert not list(tmp_path.iterdir())


def test_it_takes_the_devices_properties():
    listed = subprocess.check_output([QEMU, "-device", "pvrdma,help"],
                                     text=True)
    with running_server() as server, pytest.raises(LabError) as refusal:
        server.add("a", bytes(6), absent=1)
    ours = set(re.findall(r"^  ([\w-]+)=", listed, re.M)) - set(
        re.findall(r"^  ([\w-]+)=", subprocess.check_output(
            [QEMU, "-device", "pci-testdev,help"], text=True), re.M))
    assert ours - set(str(refusal.value).split(", ")) == {
        "loadvm-keeps-connections", "stats"}


def test_sockets_are_its_users_own_and_outlive_no_server(tmp_path):
    folder = tmp_path / ("long, " * 30)
    folder.mkdir()
    killed = Server(folder, "--vm", VM)
    refused = subprocess.run([SERVER, "--dir", folder], text=True,
                             capture_output=True, timeout=60)
    assert "another server uses" in refused.stderr
    killed.process.kill()
    killed.stop()
    server = Server(folder, "--vm", VM)
    assert {path.name: stat.S_IMODE(path.stat().st_mode) & 0o077
            for path in folder.iterdir() if path.is_socket()} == dict.fromkeys(
                ["a.rdma", "a.net", "qmp", "capture", "switch"], 0)
    server.stop()
    assert list(folder.iterdir()) == [server.log]


def test_qemu_without_vfio_user_is_named():
    with running_server("--vm", VM) as server:
        ended = subprocess.run(
            [QEMU, "-M", "q35", "-display", "none", "-nodefaults",
             *(each.replace("vfio", "absent")
               for each in server.qemu_arguments("a"))],
            capture_output=True, timeout=60)
        assert ended.returncode == 1
        eventually(lambda: "10.1.1 or later" in server.log.read_text())


def test_uplink_calls_again_and_capture_is_whole():
    with socket.create_server(("127.0.0.1", 0)) as far:
        far.settimeout(60)
        with running_server(
                "--vm", VM, "--capture", "frames.pcap", "--uplink",
                "stream,addr.type=inet,addr.host=127.0.0.1,"
                f"addr.port={far.getsockname()[1]}") as server, \
                connect(server.folder / "a.net") as nic:
            nic.settimeout(60)
            eventually(lambda: server.monitor.execute("query-rdma")
                       [0]["port"]["up"])
            for _ in range(2):
                with far.accept()[0] as uplink:
                    uplink.sendall(FRAME)
                    assert nic.recv(len(FRAME), socket.MSG_WAITALL) == FRAME
            capture = server.folder / "frames.pcap"
            eventually(lambda: capture.read_bytes().count(FRAME[4:]) == 2)
            assert len(subprocess.check_output(
                ["tshark", "-r", capture]).splitlines()) == 2
