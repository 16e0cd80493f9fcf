# SPDX-License-Identifier: GPL-2.0-or-later
"""The verbs backend, beside its host's own Soft-RoCE and QEMU 7.2's device."""

from guest_level import with_provider
from nested import MTU, NestedGuest, boot_host_and_peer, old_qemu
from perftest_runs import measure_perftest
from programs import moved_by, put_program
from provider import RUN
from results import ROUNDS, say, stopped
from storage import NVME
from two_hosts import mover

WRITES = "ib_write_bw -s 1048576 -t 16 -n 60"
KVM_WRITES = "ib_write_bw -s 1048576 -t 4 -n 20"
SENDS = "ib_send_lat -s 64 -n 200"
STREAM = "ib_send_bw -n {}"
STREAM_MESSAGES = {"stock": 3000, "extended": 20000}
PING_PONG = "ib_send_lat -s 64 -n {}"
ROUND_TRIPS = 1000
FABRIC = "/run/fabric"
READS = ("fio --name=cost --rw=randread --bs=64k --size=16m --direct=1 "
         "--ioengine=libaio --iodepth=16")
# It varies by half from run to run.
LATENCIES_PER_ROUND = 3
REGION_BYTES = 64 << 20
MOVED_MIB = (0, 64, 256)


def fast_registration(results, guest, peer):
    """What a host registration costs, and how many I/Os do without."""
    with NVME.attached(peer, guest) as path:
        for _ in range(ROUNDS):
            with moved_by(guest) as moved:
                guest.run(f"{READS} --filename={path}")
            hits, misses = moved["pin_cache_hits"], moved["pin_cache_misses"]
            if misses:
                results.add("verbs_nvme.register_on_miss",
                            moved["pin_cache_miss_us"] / 1e6 / misses)
            results.add("verbs_nvme.share_cached", hits / (hits + misses))


def under_kvm(results, host, peer, doorbells):
    """The embedded transport, beside Soft-RoCE in the same guest."""
    guest = NestedGuest(host, adapter=False, hpet=False,
                        properties=f",doorbells={doorbells}")
    guest.wait_for_boot()
    name = {"trapped": "kvm", "polled": "kvm_polled"}[doorbells]
    for _ in range(ROUNDS):
        found = {}
        for driver in ("rxe", "pvrdma"):
            guest.configure(driver, MTU)
            found[driver] = (measure_perftest(peer, guest, KVM_WRITES) * 1e6,
                             measure_perftest(peer, guest, SENDS) / 1e6)
        for figure, word, ours, theirs in zip(
                ("write.bandwidth", "64b.latency"), ("bw", "lat"),
                found["pvrdma"], found["rxe"]):
            results.compare(f"{name}_{word}_vs_rxe",
                            results.add(f"{name}_{figure}", ours),
                            results.add(f"kvm_rxe_{figure}", theirs),
                            word == "lat")
    program = put_program(guest, "send-messages")
    for provider, run in (("", ""), ("extended_", RUN)):
        results.add(f"{name}_{provider}64b_signalled.exits",
                    guest.exits_per_message(f"{run} {program}"))
    if doorbells == "trapped":
        exits_to_soft_roce(results, guest, peer)
    guest.stop()


def exits_to_soft_roce(results, guest, peer):
    """Of any kind. The peer has its own processor, unlike a nested guest."""
    for name, run in (("extended", RUN), ("stock", "")):
        for work, command, count in (("stream", STREAM, STREAM_MESSAGES[name]),
                                     ("pingpong", PING_PONG, ROUND_TRIPS)):
            results.add(f"kvm_{name}_{work}_to_rxe.exits_all", guest.exits_per(
                count, "exits", lambda count: with_provider(
                    (peer, guest), command.format(count), run)))


def with_each_provider(results, host):
    """Between two guests on the same-host link, with default settings."""
    host.run(f"mkdir /host{FABRIC}")
    guests = sender, receiver = [
        NestedGuest(host, adapter=False, hpet=False,
                    properties=f",fabric={FABRIC}") for _ in range(2)]
    for guest, other in (guests, guests[::-1]):
        guest.wait_for_boot()
        guest.configure("pvrdma", MTU)
        # The RDMA host would answer ARP with its own MAC.
        guest.run(f"/bin/ip neighbour replace {other.ipv4} dev eth0 "
                  f"lladdr {other.mac.hex(':')}")
    for _ in range(ROUNDS):
        results.compare("kvm_rate_extended_vs_stock", *(
            results.add(f"kvm_{name}_64b.rate", with_provider(
                (receiver, sender), STREAM.format(STREAM_MESSAGES[name]), run))
            for name, run in (("extended", RUN), ("stock", ""))))
    for name, run in (("extended", RUN), ("stock", "")):
        for kind, figure in (("mmio_exits", "exits"), ("exits", "exits_all")):
            results.add(f"kvm_{name}_stream.{figure}", sender.exits_per(
                STREAM_MESSAGES[name], kind, lambda count: with_provider(
                    (receiver, sender), STREAM.format(count), run)))
    assert not sender.stats()["tx_packets"]
    for guest in guests:
        guest.stop()


def moves(results):
    """An idle guest, with more memory registered at each move."""
    with mover() as moving:
        program = put_program(moving.guest, "outlive-move")
        for mebibytes in MOVED_MIB:
            if mebibytes:
                moving.guest.run(f"killall -q outlive-move; {program} "
                                 f"{mebibytes << 20} >/dev/null 2>&1 & "
                                 "sleep 2; lab-await-listener")
            sent = moving.move(downtime_ms=300)
            name = f"verbs_move_{mebibytes}mib"
            results.add(f"{name}.downtime", sent["downtime"] / 1e3)
            results.add(f"{name}.bytes", sent["ram"]["downtime-bytes"])


def measure(results):
    say("Nested level: booting an RDMA host with two guests")
    with boot_host_and_peer(tools=True) as (host, peer):
        host.start_mux()
        ours = NestedGuest(host, tools=True, hpet=False,
                           properties=",trust-guest=on")
        old = NestedGuest(host, hpet=False, **old_qemu())
        for guest in (ours, old):
            guest.wait_for_boot()
            guest.configure("pvrdma", MTU)
            timer = put_program(guest, "time-register")
        both = (("verbs", ours), ("qemu_7_2", old))

        def alone(client, command):
            with stopped(*{ours, old} - {client}):
                return measure_perftest(peer, client, command)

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
        for doorbells in ("trapped", "polled"):
            under_kvm(results, host, peer, doorbells)
    say("Nested level: the two providers")
    with boot_host_and_peer() as (host, _):
        with_each_provider(results, host)
    say("Nested level: moves between two RDMA hosts")
    moves(results)
