# SPDX-License-Identifier: GPL-2.0-or-later
"""The downtime of a live migration, with a busy device and without one."""

from cluster import SOFT_ROCE, boot_cluster
from programs import eventually, expect_traffic
from pvrdma_lab.migration import migrate
from results import ROUNDS, say

QPS = 1000
WRITES = f"ib_write_bw -F -x 1 -s 4096 -t 2 -Q 1 -q {QPS} -D 3000"
# It registers its buffer, and waits for a client that never comes.
REGION = f"ibv_rc_pingpong -g 1 -p 4000 -s {2**30}"
# Without the device, a guest can only fill the memory and keep its CPU busy.
FILL = "dd if=/dev/zero of=/tmp/region bs=1M count=1024"
SPIN = "while :; do :; done"
ROOMY = {"options": ["-m", "3G"]}
DOWNTIME_LIMIT_MS = 30
SECONDS = 3000


def allowed(baseline):
    return max(1.25 * baseline, baseline + 0.02)


def start_work(mover, peer):
    mover.start(f"exec {REGION}", SECONDS)
    mover.run("lab-await-listener")
    peer.start(f"exec {WRITES} >/dev/null", SECONDS)
    peer.run("lab-await-listener")
    mover.start(f"exec {WRITES} {peer.ipv4} >/dev/null", SECONDS)
    eventually(lambda: mover.stats()["live_qps"] > QPS)
    expect_traffic(mover, "completions", 10 * QPS)


def downtime(guest, other):
    """The other rests, as all share the processors."""
    other.monitor.execute("stop")
    try:
        return migrate(guest, DOWNTIME_LIMIT_MS) / 1000
    finally:
        other.monitor.execute("cont")


def measure(results):
    say("Migration level")
    with boot_cluster(ROOMY, {}, ROOMY | SOFT_ROCE) as (guests, _):
        mover, peer, plain = guests
        start_work(mover, peer)
        plain.run(FILL)
        plain.start(SPIN, SECONDS)
        for _ in range(ROUNDS):
            ours = results.add("busy_device.downtime",
                               downtime(mover, plain))
            expect_traffic(mover, "completions", 10 * QPS)
            theirs = results.add("no_device.downtime",
                                 downtime(plain, mover))
            results.compare("downtime_vs_allowed", ours, allowed(theirs),
                            lower_is_better=True)
        assert mover.stats()["qp_failures"] == 0
