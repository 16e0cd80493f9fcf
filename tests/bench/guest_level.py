# SPDX-License-Identifier: GPL-2.0-or-later
"""perftest in real guests, against Soft-RoCE in the same guests."""

import json
import tempfile

from cables import boot_pair
from pvrdma_lab import perftest
from pvrdma_lab.cli.demo import FIGURES, MTU
from results import ROUNDS, say
from taps import boot_on_taps, run_in_namespace

NAMES = ["write.bandwidth", "read.bandwidth", "send.bandwidth", "64b.latency"]
RATIOS = {"write.bandwidth": "bw", "64b.latency": "lat"}


def in_base_units(name, value):
    return value * (1e-6 if name.endswith("latency") else 1e6)


def on_device(guests, scale=1):
    return {name: in_base_units(name, perftest.measure(
                *guests, f"{command} -n {int(many * scale)}"))
            for name, (_, _, command, many, _) in zip(NAMES, FIGURES)}


def on_soft_roce(guests):
    return {name: in_base_units(name, perftest.measure(
                *guests, f"{command} -n {few}"))
            for name, (_, _, command, _, few) in zip(NAMES, FIGURES)
            if name in RATIOS}


def alternate(results, link, guests, scale):
    for _ in range(ROUNDS):
        for guest in guests:
            guest.configure("pvrdma", MTU)
        before = guests[1].stats()
        ours = on_device(guests, scale)
        unused = "tx_packets" if link == "fabric" else "fabric_tx_packets"
        assert guests[1].stats()[unused] == before[unused]
        for guest in guests:
            guest.configure("rxe", MTU)
        theirs = on_soft_roce(guests)
        for name, value in ours.items():
            results.add(f"guest_{link}_{name}", value)
        for name, word in RATIOS.items():
            results.add(f"guest_rxe_{name}", theirs[name])
            results.compare(f"guest_{link}_{word}_vs_rxe", ours[name],
                            theirs[name], word == "lat")


def measure(results):
    say("Guest level: a stream netdev")
    with boot_pair("stream") as guests:
        alternate(results, "netdev", guests, 1)
    say("Guest level: the same-host link")
    with tempfile.TemporaryDirectory(prefix="pvrdma-") as folder:
        device = {"device": f"pvrdma,fabric={folder}"}
        with boot_pair("stream", device, device) as guests:
            alternate(results, "fabric", guests, 10)
    say("Guest level: taps on a bridge")
    for figures in json.loads(run_in_namespace(__file__)):
        for name, value in figures.items():
            results.add(f"guest_tap_{name}", value)


if __name__ == "__main__":
    with boot_on_taps() as on_taps:
        print(json.dumps([on_device(on_taps, 0.2) for _ in range(ROUNDS)]))
