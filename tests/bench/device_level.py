# SPDX-License-Identifier: GPL-2.0-or-later
"""The real device code under the driver model, and its baselines."""

import functools
import os
import subprocess
import tempfile
from statistics import median

from pvrdma_lab.files import TOP, cached_folder
from results import ROUNDS, say

PROGRAM = TOP / "build/bench/tests/run"
MEBIBYTE = 2**20
SIZES = [64, 1024, 4096, 16384, 65536, 262144, MEBIBYTE]
PAIRS = 11
# The server and client meet on TCP, in a network namespace of their own.
UCX_SCRIPT = """
ip link set lo up
"$0" >/dev/null &
until grep -q ' 0A ' /proc/net/tcp /proc/net/tcp6; do sleep 0.01; done
"$0" 127.0.0.1 -f -v "$@"
wait
"""


def run(arguments, folder=None):
    with tempfile.TemporaryDirectory(prefix="pvrdma-") as fabric:
        output = subprocess.run(
            [PROGRAM, "--fabric", folder or fabric, *arguments.split()],
            check=True, text=True, stdout=subprocess.PIPE).stdout
    return {name: float(value)
            for name, value in map(str.split, output.splitlines())}


@functools.cache
def ucx_files():
    """Its folder and environment, for all of its shared-memory transports."""
    root = cached_folder("scripts/fetch-program.sh", "ucx-utils", "bookworm")
    environment = os.environ | {
        "UCX_TLS": "sm,self",
        "LD_LIBRARY_PATH": f"{root}/usr/lib/x86_64-linux-gnu"}
    # Cross-memory attach is the one that copies once.
    assert "Transport: cma" in subprocess.check_output(
        [root / "usr/bin/ucx_info", "-d"], env=environment, text=True)
    return root, environment


def ucx(test, size):
    root, environment = ucx_files()
    count = min(2**32 // size, 2000000) // (1 if test == "tag_bw" else 20)
    output = subprocess.run(
        ["unshare", "--map-root-user", "--net", "sh", "-ec", UCX_SCRIPT,
         root / "usr/bin/ucx_perftest", "-t", test, "-s", str(size),
         "-n", str(count), "-w", str(count // 10)],
        env=environment, check=True, text=True, stdout=subprocess.PIPE,
        timeout=120).stdout
    names, values = (line.split(",") for line in output.splitlines()[-2:])
    row = dict(zip(names, map(float, values)))
    return {"latency": row["50.0_percentile_lat"] / 1e6,
            "rate": row["overall_mr"], "bandwidth": row["overall_mr"] * size}


WORK = {
    "fabric_write": lambda: run("stream --op write"),
    "fabric_once_write": lambda: run("stream --op write --copies-once"),
    "fabric_64b_send": lambda: run("stream --size 64"),
    "extended_64b_send": lambda: run("stream --size 64 --extended"),
    "extended_64b_pingpong": lambda: run("latency --size 64 --extended"),
    "huge_write": lambda: run("stream --op write --huge-pages"),
    "huge_once_write":
        lambda: run("stream --op write --huge-pages --copies-once"),
    "fabric_64b_signalled": lambda: run("stream --size 64 --signal-all"),
    "one_vcpu": lambda: run("stream --size 64 --link loopback"),
    "two_vcpus": lambda: run("stream --size 64 --link loopback --vcpus 2"),
    "polls_1_peer": lambda: run("polls --peers 1"),
    "polls_255_peers": lambda: run("polls --peers 255"),
    "fabric_64b_pingpong": lambda: run("latency --size 64"),
    "fabric_64b_beside_bulk": lambda: run("latency --size 64 --beside-bulk"),
    "loopback_write": lambda: run("stream --link loopback --op write"),
    "roce_write": lambda: run("stream --link socket --op write"),
    "10k_qps": lambda: run("stream --size 64 --busy-qps 10 --idle-qps 9990"),
    "10_qps": lambda: run("stream --size 64 --busy-qps 10"),
    "ring": lambda: run("ring"),
    "scattered_ring": lambda: run("ring --scattered"),
    "memcpy": lambda: run("memcpy"),
    "socket": lambda: run("socket"),
    "ucx_1mib": lambda: ucx("tag_bw", MEBIBYTE),
    "ucx_64b": lambda: ucx("tag_bw", 64),
    "ucx_64b_pingpong": lambda: ucx("tag_lat", 64),
}
# Ratio, ours, the baseline, and the figure that they compare.
COMPARISONS = [
    ("fabric_bw_vs_ring", "fabric_write", "ring", "bandwidth"),
    ("fabric_bw_vs_scattered_ring", "fabric_write", "scattered_ring",
     "bandwidth"),
    ("fabric_bw_vs_ucx", "fabric_write", "ucx_1mib", "bandwidth"),
    ("fabric_once_bw_vs_ucx", "fabric_once_write", "ucx_1mib", "bandwidth"),
    ("huge_pages_bw_vs_ring", "huge_write", "ring", "bandwidth"),
    ("huge_pages_once_bw_vs_ucx", "huge_once_write", "ucx_1mib", "bandwidth"),
    ("lat_beside_bulk_vs_alone", "fabric_64b_beside_bulk",
     "fabric_64b_pingpong", "latency"),
    ("fabric_lat_vs_ucx", "fabric_64b_pingpong", "ucx_64b_pingpong",
     "latency"),
    ("fabric_rate_vs_ucx", "fabric_64b_send", "ucx_64b", "rate"),
    ("extended_lat_vs_ucx", "extended_64b_pingpong", "ucx_64b_pingpong",
     "latency"),
    ("extended_rate_vs_ucx", "extended_64b_send", "ucx_64b", "rate"),
    ("fabric_signalled_rate_vs_ucx", "fabric_64b_signalled", "ucx_64b",
     "rate"),
    ("rate_2_threads_vs_1", "two_vcpus", "one_vcpu", "rate"),
    ("empty_poll_255_vs_1", "polls_255_peers", "polls_1_peer", "rate"),
    ("loopback_bw_vs_memcpy", "loopback_write", "memcpy", "bandwidth"),
    ("roce_bw_vs_socket", "roce_write", "socket", "bandwidth"),
    ("rate_10k_qps_vs_10", "10k_qps", "10_qps", "rate"),
]
# Name, arguments, and the figures to keep.
EXTRAS = [
    ("fabric_read", "stream --op read", ["bandwidth"]),
    ("fabric_send", "stream --op send", ["bandwidth"]),
    ("roce_read", "stream --link socket --op read", ["bandwidth"]),
    ("roce_send", "stream --link socket --op send", ["bandwidth"]),
    ("fabric_three_senders", "stream --op write --senders 3", ["bandwidth"]),
    ("extended_64b_send", "stream --size 64 --extended", ["exits"]),
    ("fabric_64b_pingpong", "latency --size 64", ["latency_p99"]),
    ("fabric_64b_beside_bulk", "latency --size 64 --beside-bulk",
     ["bandwidth", "latency_p99"]),
    ("roce_64b_pingpong", "latency --size 64 --link socket",
     ["latency", "latency_p99"]),
    ("cost", "costs",
     ["empty_poll", "register_1gib", "bytes_per_page", "bytes_per_qp"]),
]


def compare(results):
    """A virtual machine's processors move, so each ratio is of neighbours."""
    for _ in range(PAIRS):
        results.add("polled_flag.latency", run("flag")["latency"])
        for ratio, *sides, figure in COMPARISONS:
            ours, theirs = (
                results.add(f"{side}.{figure}", WORK[side]()[figure])
                for side in sides)
            results.compare(ratio, ours, theirs, figure == "latency")


def sweep(results):
    for figure, work, test in (("bandwidth", "stream", "tag_bw"),
                               ("latency", "latency", "tag_lat")):
        for size in SIZES:
            arguments = f"{work} --size {size} --brief"
            rounds = [{"Same-host link": run(arguments),
                       "RoCEv2 on a socket": run(f"{arguments} --link socket"),
                       "UCX shared memory": ucx(test, size)}
                      for _ in range(ROUNDS)]
            for line in rounds[0]:
                results.curves[figure][line][size] = median(
                    each[line][figure] for each in rounds)


def measure(results):
    say("Device level: ratios")
    compare(results)
    say("Device level: other figures")
    for _ in range(ROUNDS):
        for name, arguments, figures in EXTRAS:
            found = run(arguments)
            for figure in figures:
                results.add(f"{name}.{figure}", found[figure])
    for figure, value in run("instructions --size 64").items():
        results.add(f"fabric_64b.{figure}", value)
    say("Device level: message sizes")
    sweep(results)
