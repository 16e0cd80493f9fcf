# SPDX-License-Identifier: GPL-2.0-or-later
"""Rate against loss, in guests on a switch, with rdma_cm's timeout."""

import contextlib
import json
import time
from pathlib import Path
from statistics import median

from cluster import SOFT_ROCE, boot_cluster, losing
from frames import Capture, is_roce
from programs import kill
from results import say
from taps import run_in_namespace

LOSSES = [0, 0.001, 0.003, 0.01]
WITH_TARGETS = {0.001: "0_1", 0.01: "1"}
WORK = {"single": "ib_write_bw -s 4096 -t 1",
        "write": "ib_write_bw -s 65536 -t 16",
        "read": "ib_read_bw -s 65536 -t 16"}
# By the name in keys: its label, the server, the client, and seconds a sample.
# Soft-RoCE waits half a second at a time, so its samples are longer.
PAIRS = {"device": ("The device", 1, 0, 0.5),
         "to_rxe": ("The device to Soft-RoCE", 2, 0, 0.5),
         "rxe": ("Soft-RoCE", 2, 3, 1.2)}
ROUNDS = 5
OPCODE, PSN = 42, slice(51, 54)
ANSWERS = range(0x0d, 0x13)
PSNS = 1 << 24


def next_answer(switch, client):
    """The time and PSN of the next answer to the client's requests.

    PSNs show progress, so one run of perftest serves for all the rates.
    """
    with contextlib.closing(Capture(switch)) as capture:
        return next((at, int.from_bytes(frame[PSN], "big"))
                    for at, frame in capture
                    if frame[:6] == client.mac and is_roce(frame)
                    and frame[OPCODE] in ANSWERS)


def bandwidth(switch, client, seconds):
    start, first = next_answer(switch, client)
    time.sleep(seconds)
    end, last = next_answer(switch, client)
    # A READ that is repeated can move the PSN back.
    packets = (last - first + PSNS // 2) % PSNS - PSNS // 2
    return max(packets, 0) * 4096 / (end - start)


def frames_lost(switch):
    return sum(port["tx-drop-impaired"]
               for port in switch.monitor.execute("query-switch")["ports"])


def sample(switch, server, client, command, seconds):
    """Rounds of bandwidth by loss."""
    command = f"exec {command} -F -x 1 -u 17 -D 100"
    shells = [server.start(command)]
    server.run("lab-await-listener")
    shells.append(client.start(f"{command} {server.ipv4}"))
    next_answer(switch, client)
    rounds, lost = [], frames_lost(switch)
    for _ in range(ROUNDS):
        rounds.append({})
        for loss in LOSSES:
            with losing(switch, loss):
                # Until it is steady, and the last rate's timeouts are over.
                time.sleep(0.1 if loss else 0.6)
                rounds[-1][loss] = bandwidth(switch, client, seconds)
    assert frames_lost(switch) > lost
    kill(*shells)
    return rounds


def measure(results):
    with boot_cluster({}, {}, SOFT_ROCE, SOFT_ROCE) as (guests, switch):
        for pair, (label, server, client, seconds) in PAIRS.items():
            say(f"Loss level: {label}")
            for work, command in WORK.items():
                rounds = sample(switch, guests[server], guests[client],
                                command, seconds)
                for rates in rounds:
                    results.add(f"lossless_{pair}_{work}.bandwidth", rates[0])
                    for loss, word in WITH_TARGETS.items():
                        results.compare(f"loss_{word}_{pair}_{work}",
                                        rates[loss], rates[0])
                results.curves[f"loss_{work}"][label] = {
                    loss: median(rates[loss] / rates[0] for rates in rounds)
                    for loss in LOSSES}
    say("Loss level: three senders into a slow port")
    results.merge(json.loads(run_in_namespace(
        str(Path(__file__).with_name("slow_port.py")))))
