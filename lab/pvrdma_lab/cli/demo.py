# SPDX-License-Identifier: GPL-2.0-or-later
"""Two guests do RDMA through the device, then through Soft-RoCE."""

import functools

from ..api.lab import Lab
from ..perftest import IPV4_GID, figure, result_row

MTU = 9000
SECONDS = 120
# Label, unit, command, and its iterations on the device and on Soft-RoCE.
FIGURES = [
    ("1 MiB WRITE", "MB/s", "ib_write_bw -s 1048576 -t 16", 1000, 30),
    ("1 MiB READ", "MB/s", "ib_read_bw -s 1048576 -t 16", 1000, 30),
    ("1 MiB SEND", "MB/s", "ib_send_bw -s 1048576 -t 16 -r 64", 1000, 30),
    ("64 B SEND latency", "us", "ib_send_lat -s 64", 2000, 500),
]


def say(text: str) -> None:
    print(f"\n==> {text}", flush=True)


def show_device(lab: Lab) -> None:
    say("ibv_devinfo")
    print(lab.node(2).run("ibv_devinfo", check=True).stdout.rstrip())
    say("rping, with its data checked")
    rping = f"rping -V -C 3 -S 48 -a {lab.node(1).address}"
    pair = lab.pair(1, f"{rping} -s", 2, f"{rping} -c -v", timeout=SECONDS)
    print(pair.client.stdout.rstrip())


def collect(lab: Lab, on_device: bool) -> list[float]:
    def run_perftest(command: str) -> list[float]:
        # -F: an emulated CPU has no frequency governor to check.
        command += f" -F -x {IPV4_GID}"
        pair = lab.pair(1, command, 2, f"{command} {lab.node(1).address}",
                        timeout=SECONDS)
        return result_row(command, pair.client.stdout)

    values = []
    for label, unit, command, many, few in FIGURES:
        values.append(figure(f"{command} -n {many if on_device else few}",
                             run_perftest))
        print(f"{label}: {values[-1]:.1f} {unit}", flush=True)
    return values


def run() -> None:
    start = functools.partial(Lab, share=None, mtu=MTU, provider="stock")
    say("Booting two guests with the stock vmw_pvrdma driver")
    with start() as lab:
        show_device(lab)
        say(f"perftest through pvrdma and a switch, Ethernet MTU {MTU}")
        switched = collect(lab, True)
    say("perftest through pvrdma and shared memory, as with up --fabric")
    with start(fabric=True) as lab:
        shared = collect(lab, True)
    say("perftest through Linux's Soft-RoCE and that switch")
    with start(soft_roce=[1, 2]) as lab:
        theirs = collect(lab, False)

    say("Results (emulated CPUs slow Soft-RoCE far more than the device)")
    print(f"{'':22}{'Soft-RoCE':>10}{'pvrdma':>12}{'better by':>11}"
          f"{'--fabric':>12}{'better by':>11}")
    for (label, unit, *_), rxe, *ours in zip(FIGURES, theirs, switched,
                                             shared):
        line = f"{f'{label}, {unit}':22}{rxe:10.1f}"
        for device in ours:
            ratio = rxe / device if unit == "us" else device / rxe
            line += f"{device:12.1f}{ratio:10.1f}x"
        print(line)
