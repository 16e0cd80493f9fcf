# SPDX-License-Identifier: GPL-2.0-or-later
"""perftest in real guests, against Soft-RoCE in the same guests."""

import json
import tempfile
import time
from pathlib import Path

from cables import boot_pair
from perftest_runs import measure_perftest, run_perftest
from programs import engine_file, kill
from provider import RUN
from pvrdma_lab.cli.demo import FIGURES, MTU
from pvrdma_lab.perftest import TYPICAL_LATENCY
from results import ROUNDS, say
from taps import run_in_namespace

NAMES = ["write.bandwidth", "read.bandwidth", "send.bandwidth", "64b.latency"]
RATIOS = {"write.bandwidth": "bw", "64b.latency": "lat"}
IDLE_SECONDS = 5
MESSAGE_RATE = 4


def in_base_units(name, value):
    return value * (1e-6 if name.endswith("latency") else 1e6)


def on_device(guests, scale, names=NAMES):
    return {name: in_base_units(name, measure_perftest(
                *guests, f"{command} -n {int(many * scale)}"))
            for name, (_, _, command, many, _) in zip(NAMES, FIGURES)
            if name in names}


def with_provider(guests, command, provider=RUN):
    """A 64 B test's messages in a second, or its latency."""
    row = run_perftest(*guests, f"{provider} {command} -s 64")
    return (row[MESSAGE_RATE] * 1e6 if "_bw" in command
            else row[TYPICAL_LATENCY] / 1e6)


def on_soft_roce(guests):
    return {name: in_base_units(name, measure_perftest(
                *guests, f"{command} -n {few}"))
            for name, (_, _, command, _, few) in zip(NAMES, FIGURES)
            if name in RATIOS}


def alternate(results, link, guests, scale):
    for _ in range(ROUNDS):
        for guest in guests:
            guest.configure("pvrdma", MTU)
        before = guests[1].stats()
        ours = on_device(guests, scale)
        if "fabric" in link:
            for name, provider in ((link, ""), (f"{link}_extended", RUN)):
                results.add(f"guest_{name}_64b.rate", with_provider(
                    guests, "ib_send_bw -n 200000", provider))
            ours["extended_64b.latency"] = with_provider(
                guests, "ib_send_lat -n 5000")
        unused = "tx_packets" if "fabric" in link else "fabric_tx_packets"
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


def idle_share(results, guest):
    """Of a processor, that the engine takes to poll for an idle QP."""
    def used_ns():
        return int(engine_file(guest, "schedstat").split()[0])

    guest.configure("pvrdma", MTU)
    waiting = guest.start("exec ibv_rc_pingpong -g 1")
    guest.run("lab-await-listener; sleep 1")
    start, before = time.monotonic_ns(), used_ns()
    time.sleep(IDLE_SECONDS)
    results.add("polled_idle_qp.share",
                (used_ns() - before) / (time.monotonic_ns() - start))
    kill(waiting)


def measure(results):
    for mode, doorbells in (("", "trapped"), ("polled_", "polled")):
        say(f"Guest level: a stream netdev, with {doorbells} doorbells")
        device = {"device": f"pvrdma,doorbells={doorbells}"}
        with boot_pair("stream", device, device) as guests:
            alternate(results, f"{mode}netdev", guests, 1)
        say(f"Guest level: the same-host link, with {doorbells} doorbells")
        with tempfile.TemporaryDirectory(prefix="pvrdma-") as folder:
            device["device"] += f",fabric={folder}"
            with boot_pair("stream", device, device) as guests:
                alternate(results, f"{mode}fabric", guests, 10)
                if mode:
                    idle_share(results, guests[0])
    say("Guest level: dgram netdevs")
    for kind in ("dgram", "udp"):
        with boot_pair(kind) as guests:
            alternate(results, kind, guests, 1)
    say("Guest level: taps on a bridge")
    results.merge(json.loads(run_in_namespace(
        str(Path(__file__).with_name("on_taps.py")))))
