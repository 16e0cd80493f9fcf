# SPDX-License-Identifier: GPL-2.0-or-later
"""Rate against loss, in guests on the lab's switch, with rdma_cm's timeout."""

import json
import time
from pathlib import Path
from statistics import median

from cluster import SOFT_ROCE, boot_cluster
from impaired_switch import Impairments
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
HALF = 1 << 23


class Progress:
    """How far a client has got, going by the PSNs of its requests.

    One run of perftest then serves for all the rates, side by side.
    """

    def __init__(self, client):
        self.mac, self.packets, self.psn = client.mac, 0, None

    def __call__(self, frame):
        if (frame[6:12] == self.mac and frame[36:38] == b"\x12\xb7"
                and frame[OPCODE] not in ANSWERS):
            psn = int.from_bytes(frame[PSN], "big")
            step = 1 if self.psn is None else (psn - self.psn) % (2 * HALF)
            if step < HALF:
                self.packets, self.psn = self.packets + step, psn

    def bandwidth(self, seconds):
        start, before = time.monotonic(), self.packets
        time.sleep(seconds)
        return (self.packets - before) * 4096 / (time.monotonic() - start)


def sample(switch, server, client, command, seconds):
    """Rounds of bandwidth by loss."""
    command = f"exec {command} -F -x 1 -u 17 -D 100"
    progress = Progress(client)
    shells = [server.start(command)]
    server.run("lab-await-listener")
    switch.taps.append(progress)
    shells.append(client.start(f"{command} {server.ipv4}"))
    while progress.packets < 1000:
        time.sleep(0.1)
    rounds, lost = [], switch.applied["loss"]
    for _ in range(ROUNDS):
        rounds.append({})
        for loss in LOSSES:
            switch.impairments = Impairments(loss=loss)
            # Until it is steady, and any timeout from the last rate is over.
            time.sleep(0.1 if loss else 0.6)
            rounds[-1][loss] = progress.bandwidth(seconds)
    assert switch.applied["loss"] > lost
    switch.impairments = None
    switch.taps.clear()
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
