# SPDX-License-Identifier: GPL-2.0-or-later
"""The part of the guest level that needs a network namespace."""

import json
import tempfile
from pathlib import Path

import device_level
from cables import boot_pair
from guest_level import NAMES, on_device
from machines import boot
from results import ROUNDS, Results, stopped
from taps import add_bridge, add_tap

WRITE, LATENCY = NAMES[0], NAMES[-1]
# Each takes half a second, as long as a stall of the host can last.
BARE_PAIRS_PER_ROUND = 5


def on_taps(results, guests, mtu):
    label = "tap" if mtu == 9000 else f"tap_{mtu}"
    for guest in guests:
        guest.configure("pvrdma", mtu)
    # At first the guests are still busy with their new interfaces.
    on_device(guests, 3, [WRITE])
    figures = on_device(guests, 3)
    for name in NAMES:
        results.add(f"guest_{label}_{name}", figures[name])
    return figures


def beside_bare(results, guests):
    for _ in range(BARE_PAIRS_PER_ROUND):
        ours = on_device(guests, 1.5, [WRITE])[WRITE]
        with stopped(*guests):
            bare = device_level.run("taps")["bandwidth"]
        results.compare("tap_bw_vs_bare", ours,
                        results.add("bare_taps.bandwidth", bare))


def measure(results, folder):
    add_bridge()
    for name in ("bare0", "bare1"):
        add_tap(name)
    taps = [add_tap(f"tap{number}") for number in range(2)]
    with boot(folder, *taps) as guests, boot_pair("stream") as on_stream, \
            boot_pair("dgram") as on_dgram:
        for guest in (*on_stream, *on_dgram):
            guest.configure("pvrdma", 9000)
        for _ in range(ROUNDS):
            with stopped(*on_stream, *on_dgram):
                on_taps(results, guests, 1500)
                ours = on_taps(results, guests, 9000)
                beside_bare(results, guests)
            stream, dgram = (on_device(pair, 1, [LATENCY])[LATENCY]
                             for pair in (on_stream, on_dgram))
            results.compare("tap_lat_vs_stream", ours[LATENCY], stream, True)
            results.compare("dgram_lat_vs_stream", dgram, stream, True)


if __name__ == "__main__":
    found = Results()
    with tempfile.TemporaryDirectory(prefix="pvrdma-") as name:
        measure(found, Path(name))
    print(json.dumps(found.summary()))
