# SPDX-License-Identifier: GPL-2.0-or-later
"""The heaviest work that a guest or the wire can give a device."""

import contextlib
import functools
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from frames import LENGTH
from machines import boot
from programs import expect_traffic, put_program
from pvrdma_lab.server import netdev_for

QPS = 1024
FLOOD = """
import socket, sys
frames, wire = sys.stdin.buffer.read(), socket.socket(fileno=int(sys.argv[1]))
while True:
    wire.sendall(frames)
"""


def ask_monitor(guest):
    """These need the big lock and the device's. Returns the counters."""
    guest.monitor.execute("query-rdma", qps=False)
    return guest.stats()


@contextlib.contextmanager
def boot_victim():
    """A guest, and the far end of its cable."""
    with tempfile.TemporaryDirectory(prefix="pvrdma-") as name:
        path = Path(name, "cable")
        with socket.create_server(str(path), family=socket.AF_UNIX) as server:
            with boot(Path(name), {
                    "netdev": netdev_for(path), "options": ["-smp", "2"],
                    "device": f"pvrdma,dev-caps-max-qp={QPS}"}) as (guest,):
                with server.accept()[0] as guest.wire:
                    guest.configure("pvrdma", 9000)
                    yield guest


@contextlib.contextmanager
def reads(size, guest):
    shell = guest.start(f"exec {put_program(guest, 'hog')} {size}", 900)
    try:
        guest.run("until rm /tmp/hogging 2>&-; do sleep 0.2; "
                  "pidof hog || exit; done", 600)
        assert guest.stats()["live_qps"] >= QPS - 1
        yield
        guest.run("pidof hog")
    finally:
        guest.run("killall -q hog || true")
        print(shell.wait(300).output)


def damaged_frame(guest, payload):
    """RoCE for the guest. The device reads it all to find its ICRC wrong."""
    udp = bytes(2) + (4791).to_bytes(2) + (payload + 24).to_bytes(2) + bytes(2)
    ip = (bytes([0x60, 0, 0, 0]) + udp[4:6] + bytes([17, 64]) +
          2 * socket.inet_pton(socket.AF_INET6, guest.ipv6))
    send_only = bytes([4, 0, 0xff, 0xff]).ljust(payload + 16, b"\0")
    frame = guest.mac + bytes(6) + b"\x86\xdd" + ip + udp + send_only
    return LENGTH.pack(len(frame)) + frame


@contextlib.contextmanager
def frame_flood(guest):
    frames = (damaged_frame(guest, 4096) + damaged_frame(guest, 0) * 7) * 16
    wire = guest.wire.fileno()
    with subprocess.Popen([sys.executable, "-c", FLOOD, str(wire)],
                          stdin=subprocess.PIPE, pass_fds=[wire]) as flood:
        try:
            flood.stdin.write(frames)
            flood.stdin.close()
            expect_traffic(guest, "rx_drop_icrc", 1000)
            yield
        finally:
            flood.kill()


# Each load, the counter that shows it, and far more than one turn's worth.
LOADS = {
    "doorbell_storm": (functools.partial(reads, 8), "completions", 10**4),
    "gibibyte_reads": (functools.partial(reads, 1 << 30), "loopback_bytes",
                       1 << 28),
    # Last, as it ends in the middle of a frame.
    "frame_flood": (frame_flood, "rx_drop_icrc", 10**4),
}
