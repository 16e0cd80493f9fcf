# SPDX-License-Identifier: GPL-2.0-or-later
"""Three senders into one slow port of a bridge, in a network namespace."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from machines import boot
from programs import expect_traffic
from results import ROUNDS, Results
from taps import add_bridge, add_tap

SHAPE = "tc qdisc replace dev tap0 root tbf rate 400mbit burst 32kb limit"
QUEUES = {"short": "256kb", "long": "8mb"}
WRITES = "ib_write_bw -F -x 1 -u 17 -s 65536 -t 16 -n 1000000"
SECONDS = 2


def new_packets(guest):
    stats = guest.stats()
    return stats["tx_packets"] - stats["tx_retransmits"]


def measure(results, server, *senders):
    for sender in senders:
        command = f"{WRITES} -p {18000 + sender.number}"
        server.run(f"{command} >/dev/null 2>&1 &")
        server.run("lab-await-listener")
        sender.run(f"{command} {server.ipv4} >/dev/null 2>&1 &")
        expect_traffic(sender, "tx_bytes")
    for name, limit in QUEUES.items():
        subprocess.run([*SHAPE.split(), limit], check=True)
        time.sleep(1)
        for _ in range(ROUNDS):
            before = list(map(new_packets, senders))
            time.sleep(SECONDS)
            sent = [new_packets(sender) - old
                    for sender, old in zip(senders, before)]
            results.compare(f"{name}_queue_least_vs_most", min(sent),
                            max(sent))
            results.add(f"slow_port_{name}_queue.bandwidth",
                        sum(sent) * 4096 / SECONDS)


def main(folder):
    results = Results()
    add_bridge()
    taps = [add_tap(f"tap{number}") for number in range(4)]
    subprocess.run([*SHAPE.split(), QUEUES["long"]], check=True)
    with boot(folder, *taps) as guests:
        for guest in guests:
            guest.configure("pvrdma", 9000)
        measure(results, *guests)
    print(json.dumps(results.summary()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="pvrdma-") as name:
        main(Path(name))
