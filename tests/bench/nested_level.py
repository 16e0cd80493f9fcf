# SPDX-License-Identifier: GPL-2.0-or-later
"""The verbs backend, beside its host's own Soft-RoCE and QEMU 7.2's device."""

import contextlib

from nested import MTU, NestedGuest, boot_host_and_peer, old_qemu
from programs import moved_by, put_program
from pvrdma_lab import perftest
from results import ROUNDS, say
from storage import NVME

WRITES = "ib_write_bw -s 1048576 -t 16 -n 60"
SENDS = "ib_send_lat -s 64 -n 200"
READS = ("fio --name=cost --rw=randread --bs=64k --size=16m --direct=1 "
         "--ioengine=libaio --iodepth=16")
# It varies by half from run to run.
LATENCIES_PER_ROUND = 3
REGION_BYTES = 64 << 20
MESSAGES = 2000


@contextlib.contextmanager
def stopped(*guests):
    """An idle nested guest's timer ticks would slow the one being measured."""
    for guest in guests:
        guest.monitor.execute("stop")
    yield
    for guest in guests:
        guest.monitor.execute("cont")


def fast_registration(results, guest, peer):
    """What a host registration costs, and how many I/Os do without."""
    with NVME.attached(peer, guest) as path:
        for _ in range(ROUNDS):
            with moved_by(guest) as moved:
                guest.run(f"{READS} --filename={path}")
            hits, misses = moved["pin_cache_hits"], moved["pin_cache_misses"]
            results.add("verbs_nvme.register_on_miss",
                        moved["pin_cache_miss_us"] / 1e6 / misses)
            results.add("verbs_nvme.share_cached", hits / (hits + misses))


def exits(results, guest):
    """To QEMU, for each signalled message. Two runs cancel the set-up out."""
    def count():
        vcpu, = guest.monitor.execute("query-stats", target="vcpu", providers=[
            {"provider": "kvm", "names": ["mmio_exits"]}])
        return vcpu["stats"][0]["value"]

    program, spent = put_program(guest, "send-messages"), []
    for messages in (MESSAGES, 2 * MESSAGES):
        before = count()
        guest.run(f"{program} {messages}")
        spent.append(count() - before)
    results.add("kvm_64b_signalled.exits", (spent[1] - spent[0]) / MESSAGES)


def measure(results):
    say("Nested level: booting an RDMA host with two guests")
    with boot_host_and_peer(tools=True) as (host, peer):
        host.start_mux()
        ours = NestedGuest(host, tools=True)
        old = NestedGuest(host, **old_qemu())
        for guest in (ours, old):
            guest.wait_for_boot()
            guest.configure("pvrdma", MTU)
            timer = put_program(guest, "time-register")
        both = (("verbs", ours), ("qemu_7_2", old))

        def alone(client, command):
            with stopped(*{ours, old} - {client}):
                return perftest.measure(peer, client, command)

        for _ in range(ROUNDS):
            results.compare("verbs_bw_vs_host", *(
                results.add(f"{name}_write.bandwidth",
                            alone(client, WRITES) * 1e6)
                for name, client in (("verbs", ours), ("host_rxe", host))))
            for _ in range(LATENCIES_PER_ROUND):
                results.compare("verbs_lat_vs_qemu_7_2", *(
                    results.add(f"{name}_64b.latency",
                                alone(client, SENDS) / 1e6)
                    for name, client in both), lower_is_better=True)
            results.compare("verbs_register_vs_qemu_7_2", *(
                results.add(f"{name}.register_64mib", float(
                    guest.run(f"{timer} {REGION_BYTES}")))
                for name, guest in both), lower_is_better=True)
        old.stop()
        fast_registration(results, ours, peer)
        ours.stop()
        soft = NestedGuest(host, adapter=False)
        soft.wait_for_boot()
        soft.configure("pvrdma", MTU)
        exits(results, soft)
