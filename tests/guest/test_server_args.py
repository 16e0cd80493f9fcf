# SPDX-License-Identifier: GPL-2.0-or-later
"""DIR/NAME.args on Debian's own QEMU, which runs no guest here."""

import contextlib
import os
import signal
import socket
import struct
import threading

import pytest
from programs import eventually
from pvrdma_lab.errors import LabError
from pvrdma_lab.guest import MACHINES, mac_address, shared_ram
from pvrdma_lab.monitor import Monitor
from pvrdma_lab.processes import connect, end, spawn
from pvrdma_lab.server import Server
from served import running_server, stock_qemu

VM = "a,mac=52:54:00:00:00:01"
PVRDMA_IDS = "0x082015ad"
QEMUS_OWN_TIMEOUT_SECONDS = 5


@contextlib.contextmanager
def qemu_with(folder, arguments, program=None, machine=MACHINES["amd64"]):
    """Its monitor. It runs in that folder, which is not the server's."""
    ours, theirs = socket.socketpair()
    log = folder / "qemu.log"
    process = spawn(
        [program or stock_qemu(), *machine, *shared_ram(64),
         "-S", "-nodefaults", "-display", "none", "-qmp", "chardev:qmp",
         "-chardev", f"socket,id=qmp,fd={theirs.fileno()}", *arguments],
        log, [theirs.fileno()])
    theirs.close()
    try:
        yield Monitor(ours)
    finally:
        end(process)
        ours.close()
        print(log.read_text(errors="replace"))
    assert process.returncode == 0


def human(monitor, line):
    return monitor.execute("human-monitor-command", **{"command-line": line})


def read_ids(monitor):
    """Asks the server for the first word of 10.1's configuration space."""
    human(monitor, "o /w 0xcf8 0x80008100")
    return human(monitor, "i /w 0xcfc").split()[-1]


def has_seen(monitor, event):
    monitor.execute("query-status")
    return any(each["event"] == event for each in monitor.events)


def ports_up(server):
    return [each["port"]["up"]
            for each in server.monitor.execute("query-rdma")]


@pytest.mark.parametrize("name", [
    "a,b 'c' \"d\" \\e %s é", "two\nlines", os.fsdecode(b"\xff"), "long" * 30],
    ids=["punctuation", "newline", "not UTF-8", "long"])
def test_any_folder_will_do(tmp_path_factory, name):
    top = tmp_path_factory.mktemp("args")
    (top / name).mkdir()
    server = Server(top / name, "--vm", VM)
    try:
        with qemu_with(top, server.qemu_arguments("a")) as qemu:
            assert read_ids(qemu) == PVRDMA_IDS
            eventually(lambda: ports_up(server) == [True])
    finally:
        server.stop()


@pytest.mark.parametrize("architecture, target", [
    ("amd64", "x86_64"),
    pytest.param("arm64", "aarch64", marks=pytest.mark.slow)])
def test_two_devices_cannot_migrate_or_be_unplugged(tmp_path, architecture,
                                                    target):
    with running_server("--vm", VM) as server:
        server.add("2.b", mac_address(2), addr="14.1")
        both = server.qemu_arguments("a") + server.qemu_arguments("2.b")
        with qemu_with(tmp_path, both,
                       program=stock_qemu(target),
                       machine=MACHINES[architecture]) as qemu:
            assert [(each["slot"], each["function"])
                    for each in qemu.execute("query-pci")[0]["devices"]
                    if each["id"]["device"] == 0x820] == [(0x10, 1), (0x14, 1)]
            eventually(lambda: ports_up(server) == [True, True])
            with pytest.raises(LabError, match="Migration is disabled"):
                qemu.execute("migrate", uri="file:state")
            assert "Migration is disabled" in human(qemu, "savevm first")
            for name in ("rdma-a", "rdma-2.b"):
                with pytest.raises(LabError, match="not support hotplugging"):
                    qemu.execute("device_del", id=name)


def test_file_lasts_as_long_as_its_vm():
    with running_server() as server:
        file = server.folder / "a.args"
        file.mkdir()
        with pytest.raises(LabError, match="a.args.*Is a directory"):
            server.add("a", mac_address(1))
        file.rmdir()
        file.write_text("-left\n-behind\n" * 100)
        server.add("a", mac_address(1))
        assert server.qemu_arguments("a")[0] == "-netdev"
        assert "-behind" not in server.qemu_arguments("a")
        assert not file.stat().st_mode & 0o077
        server.monitor.execute("device_del", id="a")
        server.monitor.wait_for("DEVICE_DELETED")
        assert not list(server.folder.glob("a.*"))


def test_guest_is_offered_no_s3(tmp_path):
    with running_server("--vm", VM) as server, qemu_with(
            tmp_path, server.qemu_arguments("a")) as qemu:
        bridge = qemu.execute("qom-get", path="/machine",
                              property="acpi-device")
        assert qemu.execute("qom-get", path=bridge, property="disable_s3")


def freeze(process):
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)


@pytest.mark.extended
def test_device_survives_a_slow_reply(tmp_path):
    with running_server("--vm", VM) as server, qemu_with(
            tmp_path, server.qemu_arguments("a")) as qemu:
        freeze(server.process)
        threading.Timer(QEMUS_OWN_TIMEOUT_SECONDS + 1,
                        server.process.send_signal, [signal.SIGCONT]).start()
        assert read_ids(qemu) == PVRDMA_IDS
        qemu.execute("system_reset")
        eventually(lambda: has_seen(qemu, "RESET"))
        assert read_ids(qemu) == PVRDMA_IDS


def test_server_answers_all_requests_before_it_ends(tmp_path):
    """QEMU would wait out its long timeout for one that had no reply."""
    def request(command, body):
        return struct.pack("<HHIII", 0, command, 16 + len(body), 0, 0) + body

    version, region_read, configuration_space, count = 1, 9, 7, 200
    read = request(region_read, struct.pack("<QII", 0, configuration_space, 4))
    server = Server(tmp_path, "--vm", VM)
    try:
        with connect(tmp_path / "a.rdma") as qemu:
            qemu.settimeout(60)
            qemu.sendall(request(version, bytes(4)))
            assert qemu.recv(4096)
            freeze(server.process)
            qemu.sendall(read * count)
            server.process.terminate()
            server.process.send_signal(signal.SIGCONT)
            replies = qemu.makefile("rb").read()
    finally:
        server.stop()
    assert replies.count(bytes.fromhex("ad152008")) == count
