# SPDX-License-Identifier: GPL-2.0-or-later
"""Two guests do RDMA through the device, then through Soft-RoCE."""

import socket
import tempfile
from pathlib import Path

from ..files import image
from ..guest import Guest
from ..pair import boot, exchange, stream_on
from ..perftest import measure
from ..qemu import accelerator

MTU = 9000
# Label, unit, command, and its iterations on the device and on Soft-RoCE.
FIGURES = [
    ("1 MiB WRITE", "MB/s", "ib_write_bw -s 1048576 -t 16", 1000, 30),
    ("1 MiB READ", "MB/s", "ib_read_bw -s 1048576 -t 16", 1000, 30),
    ("1 MiB SEND", "MB/s", "ib_send_bw -s 1048576 -t 16 -r 64", 1000, 30),
    ("64 B SEND latency", "us", "ib_send_lat -s 64", 2000, 500),
]


def say(text: str) -> None:
    print(f"\n==> {text}", flush=True)


def show_device(server: Guest, client: Guest) -> None:
    say("ibv_devinfo")
    print(client.run("ibv_devinfo").rstrip())
    say("rping, with its data checked")
    rping = f"rping -V -C 3 -S 48 -a {server.ipv4}"
    _, output = exchange(server, f"{rping} -s", client, f"{rping} -c -v")
    print(output.rstrip())


def collect(server: Guest, client: Guest, on_device: bool) -> list[float]:
    values = []
    for label, unit, command, many, few in FIGURES:
        values.append(measure(server, client,
                              f"{command} -n {many if on_device else few}"))
        print(f"{label}: {values[-1]:.1f} {unit}", flush=True)
    return values


def run() -> None:
    image()
    say("Booting two guests with the stock vmw_pvrdma driver")
    left, right = socket.socketpair()
    machines = [stream_on(end) | {"options": accelerator()}
                for end in (left, right)]
    with left, right, tempfile.TemporaryDirectory(prefix="pvrdma-") as name, \
            boot(Path(name), *machines) as guests:
        server, client = guests
        for guest in guests:
            guest.configure("pvrdma", MTU)
        show_device(server, client)
        say(f"perftest through pvrdma, Ethernet MTU {MTU}")
        ours = collect(server, client, True)

        say("perftest through Linux's Soft-RoCE, in the same guests")
        for guest in guests:
            guest.configure("rxe", MTU)
        theirs = collect(server, client, False)

    say("Results (emulated CPUs slow Soft-RoCE far more than the device)")
    print(f"{'':24}{'pvrdma':>10}{'Soft-RoCE':>11}{'better by':>11}")
    for (label, unit, *_), device, rxe in zip(FIGURES, ours, theirs):
        ratio = rxe / device if unit == "us" else device / rxe
        print(f"{f'{label}, {unit}':24}{device:10.1f}{rxe:11.1f}"
              f"{ratio:10.1f}x")
