# SPDX-License-Identifier: GPL-2.0-or-later
"""Taps on a bridge, where runs of packets travel as super-packets."""

import fcntl
import hashlib
import os
import random
import socket
import struct
import tempfile
import zlib
from pathlib import Path

import pytest
from machines import boot
from programs import (PROGRAMS, checked_traffic, moved_by,
                      run_through_devices)
from frames import IP, IPV4, frames_in, is_roce
from taps import add_bridge, add_tap, ip, run_in_namespace

ON_TAPS = ["rping ipv4", "rping ipv6", "udaddy", "check-region",
           "ibv_rc_pingpong -g 1 -c -n 500 -s 20480"]
HOST, PORT = "192.0.2.254", 9000
UDP_SEGMENT, SEGMENT_BYTES, SEGMENTS = 103, 1001, 20
TUNSETIFF, MULTIQUEUE_TAP_WITH_HEADERS = 0x400454ca, 0x5102


@pytest.mark.threads
def test_taps():
    assert run_in_namespace(__file__) == "checked\n"


def opened_by_libvirt(name, queues):
    add_tap(name, "multi_queue")
    fds = [os.open("/dev/net/tun", os.O_RDWR) for _ in range(queues)]
    for fd in fds:
        fcntl.ioctl(fd, TUNSETIFF, struct.pack("16sH22x", name.encode(),
                                               MULTIQUEUE_TAP_WITH_HEADERS))
    return {"netdev": f"tap,fds={':'.join(map(str, fds))}", "pass_fds": fds}


def icrc_of(frame):
    """From the specification, and none of the device's code."""
    ipv4 = frame[12:IP] == IPV4
    packet = bytearray(frame[IP:-4])
    udp = 20 if ipv4 else 40
    for at in (*([1, 8, 10, 11] if ipv4 else [1, 2, 3, 7]),
               udp + 6, udp + 7, udp + 12):
        packet[at] = 0xff
    packet[0] |= 0 if ipv4 else 0x0f
    return zlib.crc32(b"\xff" * 8 + packet).to_bytes(4, "little")


def check_capture(capture, mac):
    frames = [frame for frame in frames_in(capture)
              if is_roce(frame) and frame[6:12] == mac and len(frame) > 60]
    assert all(frame[-4:] == icrc_of(frame) for frame in frames)
    assert max(map(len, frames)) < 4200
    # Only a segment after the first has an identification.
    assert sum(frame[12:IP] == IPV4 and frame[IP + 5] > 0
               for frame in frames) > 1000


def check_own_traffic(guest):
    """Its UDP comes in super-packets too, which vmxnet3 cannot take."""
    data = random.Random(1).randbytes(SEGMENTS * SEGMENT_BYTES - 500)

    def expect(shell, sent):
        assert hashlib.md5(sent).hexdigest() in shell.wait(60).check()

    udp = socket.socket(type=socket.SOCK_DGRAM)
    with udp, moved_by(guest) as moved:
        udp.bind((HOST, PORT))
        udp.settimeout(60)
        udp.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, SEGMENT_BYTES)
        shell = guest.start(
            f"bash -c 'exec 3<>/dev/udp/{HOST}/{PORT}; echo >&3; "
            f"dd bs=9000 count={SEGMENTS} <&3 | md5sum'", 60)
        udp.sendto(data, udp.recvfrom(1)[1])
        expect(shell, data)
    assert not moved["rx_drop_malformed"]
    with socket.create_server((HOST, PORT)) as tcp:
        tcp.settimeout(60)
        shell = guest.start(f"bash -c 'md5sum </dev/tcp/{HOST}/{PORT}'", 60)
        with tcp.accept()[0] as connection:
            connection.sendall(data * 100)
        expect(shell, data * 100)


def check_taps(folder):
    add_bridge()
    ip(f"address add {HOST}/24 dev bridge0")
    capture = folder / "port.pcap"
    # Without virtio-net headers, a port has no offload at all.
    plain_port = {
        "netdev": add_tap("tap3")["netdev"] + ",vnet_hdr=off", "device": None,
        "options": ["-object",
                    f"filter-dump,id=dump,netdev=net0,file={capture}"]}
    with boot(folder, add_tap("tap1"), opened_by_libvirt("tap2", 3),
              plain_port) as (*devices, rxe):
        for mtu in (1500, 9000):
            rxe.configure("rxe", mtu)
            for guest in devices:
                guest.configure("pvrdma", mtu)
            with moved_by(devices[0]) as first, moved_by(devices[1]) as second:
                for program in ON_TAPS:
                    run_through_devices(PROGRAMS[program], *devices,
                                        devices=devices)
            for moved in (first, second):
                assert moved["tx_super_packets"] > 50, moved
                assert moved["rx_super_packets"] > 50, moved
            for program in ("check-region", "rping ipv6"):
                run_through_devices(PROGRAMS[program], rxe, devices[0],
                                    devices=devices[:1])
        with checked_traffic(*devices):
            for guest in devices:
                check_own_traffic(guest)
    check_capture(capture, devices[0].mac)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="pvrdma-") as name:
        check_taps(Path(name))
    print("checked")
