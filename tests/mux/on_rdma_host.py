# SPDX-License-Identifier: GPL-2.0-or-later
"""rdmacm-mux's protocol. tests/guest/test_rdma_host.py runs this in its host,
whose own address is 192.0.2.1, and whose peer 192.0.2.2 is a bare Linux."""

import contextlib
import ctypes
import ipaddress
import os
import signal
import socket
import struct
import subprocess
import time
from collections import namedtuple
from pathlib import Path

import pytest
from pvrdma_lab.files import QEMU

MUX = QEMU.with_name("rdmacm-mux")
SOCKET = "/run/test-rxe0-1"
PREFIXES = "192.0.2.0/25+2001:db8::/64"
HOST, PEER = "192.0.2.1", "192.0.2.2"

REQUEST, RESPONSE = range(2)
REGISTER, UNREGISTER, MAD = range(3)
OK, INVALID, EXISTS, DENIED, NOT_FOUND = range(5)
CM_MESSAGES = range(0x10, 0x1b)
REQ, DREQ, DREP = 0x10, 0x15, 0x16

RECORD = struct.Struct("=II16sI4xI36x16s12x256s4x")
Record = namedtuple("Record", "type operation gid status length peer mad")
ANY = "::"


def gid(address):
    return ipaddress.IPv6Address(
        address if ":" in address else f"::ffff:{address}").packed


def cm_message(attribute, local_id=7, management_class=7):
    header = struct.pack(">BBBB4xQH6xI", 1, management_class, 2, 3, local_id,
                         attribute, local_id)
    return header.ljust(256, b"\0")


def attribute_of(record):
    return struct.unpack_from(">H", record.mad, 16)[0]


def request(operation, address, peer=ANY, mad=b"", length=None):
    return RECORD.pack(REQUEST, operation, gid(address), 0,
                       len(mad) if length is None else length, gid(peer), mad)


class Client:
    def __init__(self, *addresses):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(20)
        self.socket.connect(SOCKET)
        self.stream = self.socket.makefile("rb")
        self.mads = []
        for address in addresses:
            assert self.ask(REGISTER, address) == OK

    def read(self):
        return Record(*RECORD.unpack(self.stream.read(RECORD.size)))

    def answer(self):
        while (record := self.read()).type == REQUEST:
            self.mads.append(record)
        return record.status

    def ask(self, *arguments, **more):
        self.socket.sendall(request(*arguments, **more))
        return self.answer()

    def next_mad(self):
        return self.mads.pop(0) if self.mads else self.read()

    def close(self):
        self.stream.close()
        self.socket.close()


@contextlib.contextmanager
def daemon(*options, end=signal.SIGTERM):
    with open("/run/test.log", "w") as log:
        process = subprocess.Popen(
            [MUX, "-d", "rxe0", "-p", "1", "-s", "/run/test", *options],
            stderr=log)
    try:
        eventually(lambda: "listening" in Path(log.name).read_text())
        yield process
    finally:
        process.send_signal(end)
        status = process.wait(20)
    assert status == (-end if end == signal.SIGKILL else 0)


@pytest.fixture
def mux():
    with daemon("--add-addresses", PREFIXES) as process:
        yield process


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def gid_index(address):
    for index in range(16):
        path = Path(f"/sys/class/infiniband/rxe0/ports/1/gids/{index}")
        if gid(path.read_text().strip()) == gid(address):
            return index
    return None


def wait_for_gids(*addresses):
    eventually(lambda: None not in map(gid_index, addresses))


def send_from_the_host(source, destination, mad):
    """Through the adapter, as from any other machine."""
    umad = ctypes.CDLL("libibumad.so.3")
    port = umad.umad_open_port(b"rxe0", 1)
    agent = umad.umad_register(port, 0, 2, 0, None)
    header = struct.pack(">20xII4xBBBB16s12x", 1, 0x80010000, 1,
                         gid_index(source), 64, 0, gid(destination))
    buffer = ctypes.create_string_buffer(header + mad)
    assert umad.umad_send(port, agent, buffer, len(mad), 0, 0) == 0
    return lambda: umad.umad_close_port(port)


def expect_mad(client, attribute, source, destination):
    record = client.next_mad()
    assert (record.type, record.operation) == (REQUEST, MAD)
    assert record.length == 256
    assert (attribute_of(record), record.peer, record.gid) == (
        attribute, gid(source), gid(destination))


def test_a_gid_has_one_owner(mux):
    first, second = Client("192.0.2.20"), Client()
    assert first.ask(REGISTER, "192.0.2.20") == OK
    assert second.ask(REGISTER, "192.0.2.20") == EXISTS
    assert second.ask(UNREGISTER, "192.0.2.20") == DENIED
    assert second.ask(UNREGISTER, "192.0.2.21") == NOT_FOUND
    assert second.ask(REGISTER, HOST) == DENIED
    assert second.ask(REGISTER, "ff02::1") == INVALID
    assert second.ask(MAD, "192.0.2.20", PEER, cm_message(REQ)) == DENIED
    first.close()
    eventually(lambda: second.ask(REGISTER, "192.0.2.20") == OK)


def test_bad_requests(mux):
    client = Client("192.0.2.20")
    assert client.ask(3, "192.0.2.20") == INVALID
    for peer, mad, length in ((PEER, cm_message(REQ), 257),
                              (PEER, cm_message(REQ), 23),
                              (PEER, cm_message(REQ, management_class=4), 256),
                              ("2001:db8::2", cm_message(REQ), 256),
                              ("224.0.0.1", cm_message(REQ), 256)):
        assert client.ask(MAD, "192.0.2.20", peer, mad, length) == INVALID
    client.socket.sendall(b"\xff" * RECORD.size)
    assert client.stream.read() == b""
    eventually(lambda: gid_index("192.0.2.20") is None)


def test_every_message_goes_by_its_whole_gid(mux):
    """The two IPv6 addresses differ only in their upper halves."""
    addresses = ["192.0.2.20", "2001:db8::20", "2001:db8:0:1::20"]
    subprocess.run(["ip", "address", "replace", addresses[2], "dev", "eth0",
                    "nodad"], check=True)
    clients = [Client(address) for address in addresses]
    wait_for_gids(*addresses)
    for attribute in CM_MESSAGES:
        for client, address in zip(clients, addresses):
            source = "2001:db8::1" if ":" in address else HOST
            close = send_from_the_host(source, address, cm_message(attribute))
            expect_mad(client, attribute, source, address)
            close()
        for here, there in ((1, 2), (2, 1)):
            assert clients[here].ask(MAD, addresses[here], addresses[there],
                                     cm_message(attribute)) == OK
            expect_mad(clients[there], attribute, addresses[here],
                       addresses[there])


def test_clients_with_the_same_ids_each_get_their_answers(mux):
    """Linux answers a DREQ even for a connection that it does not know."""
    addresses = ["192.0.2.20", "192.0.2.21"]
    clients = [Client(address) for address in addresses]
    wait_for_gids(*addresses)
    for client, address in zip(clients, addresses):
        message = request(MAD, address, PEER, cm_message(DREQ))
        client.socket.sendall(message * 5)
    for client, address in zip(clients, addresses):
        assert [client.answer() for _ in range(5)] == [OK] * 5
        for _ in range(5):
            expect_mad(client, DREP, PEER, address)


def test_unreachable_destinations_stall_nobody(mux):
    """Sent one after another, these would take minutes."""
    lost, other = Client("192.0.2.20"), Client("192.0.2.21")
    wait_for_gids("192.0.2.20", "192.0.2.21")
    for host in [90] * 100 + list(range(30, 120)):
        assert lost.ask(MAD, "192.0.2.20", f"192.0.2.{host}",
                        cm_message(REQ)) == OK
    assert other.ask(MAD, "192.0.2.21", PEER, cm_message(DREQ)) == OK
    expect_mad(other, DREP, PEER, "192.0.2.21")


def test_slow_clients_stall_nobody(mux):
    deaf, halting, other = Client("192.0.2.20"), Client(), Client("192.0.2.21")
    message = request(REGISTER, "192.0.2.22")
    halting.socket.sendall(message[:100])
    flood = request(MAD, "192.0.2.21", "192.0.2.20", cm_message(REQ)) * 100
    for _ in range(30):
        other.socket.sendall(flood)
        assert {other.answer() for _ in range(100)} == {OK}
    for byte in message[100:]:
        halting.socket.sendall(bytes([byte]))
    assert halting.answer() == OK
    # It lost what did not fit, and what it did get is whole.
    assert deaf.ask(UNREGISTER, "192.0.2.20") == OK
    assert 1024 <= len(deaf.mads) < 3000
    assert {record.mad for record in deaf.mads} == {cm_message(REQ)}


def test_client_that_never_reads_is_dropped(mux):
    client = Client("192.0.2.20")
    with pytest.raises(ConnectionError):
        client.socket.sendall(request(REGISTER, "192.0.2.20") * 20000)
    Client("192.0.2.21")


def test_socket_rights_and_allowed_prefixes():
    with daemon():
        assert os.stat(SOCKET).st_mode & 0o777 == 0o660
        Client("192.0.2.20")
        assert gid_index("192.0.2.20") is None
    assert not os.path.exists(SOCKET)
    with daemon("--owner", "nobody:123", "--mode", "600",
                "--allow", "192.0.2.16/28"):
        status = os.stat(SOCKET)
        assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (
            65534, 123, 0o600)
        assert Client("192.0.2.31").ask(REGISTER, "192.0.2.32") == DENIED


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGUSR1])
def test_addresses_outlast_a_restart_but_not_an_exit(end):
    addresses = ["192.0.2.20", "2001:db8::20"]
    with daemon("--add-addresses", PREFIXES, end=end):
        client = Client(*addresses, "192.0.2.21", "192.0.2.200")
        wait_for_gids(*addresses, "192.0.2.21")
    assert gid_index("192.0.2.200") is None
    with daemon("--add-addresses", PREFIXES):
        wait_for_gids(*addresses)
        client = Client(*addresses)
    assert client.stream.read() == b""
    eventually(lambda: not any(map(gid_index, [*addresses, "192.0.2.21"])))
    wait_for_gids(HOST)


def test_systemd_hears_only_of_a_daemon_that_has_the_adapter(monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0systemd")
        systemd.settimeout(20)
        monkeypatch.setenv("NOTIFY_SOCKET", "@systemd")
        with daemon():
            assert systemd.recv(100) == b"READY=1"
            assert subprocess.run([MUX, "-d", "rxe0"]).returncode == 1
        systemd.setblocking(False)
        with pytest.raises(BlockingIOError):
            systemd.recv(100)


def ip(*words):
    return subprocess.check_output(["ip", *" ".join(words).split()], text=True)


def test_steering_passes_on_all_but_roce():
    guest, unrouted = "192.0.2.20", "192.0.2.21"

    def is_local(address, traffic):
        return ip("route get", address, traffic).startswith("local")

    rules = ip("rule")
    ip("tuntap add steered mode tap")
    ip("link set steered up")
    ip("route add", guest, "dev steered")
    options = ["--add-addresses", PREFIXES, "--steer"]
    with daemon(*options, end=signal.SIGKILL):
        steering = ip("rule")
    with daemon(*options):
        assert ip("rule") == steering
        client = Client(guest, unrouted)
        wait_for_gids(guest, unrouted)
        assert is_local(guest, "ipproto udp dport 4791")
        for traffic in ("ipproto tcp dport 4791", "ipproto icmp",
                        "ipproto udp dport 4790", "ipproto udp dport 4792"):
            assert not is_local(guest, traffic)
            assert is_local(unrouted, traffic) and is_local(HOST, traffic)
        client.close()
    ip("link delete steered")
    assert ip("rule") == rules
