# SPDX-License-Identifier: GPL-2.0-or-later
"""pvrdma-server under Debian's QEMU, beside our own QEMU with fabric=."""

import device_level
from cables import boot_pair
from guest_level import on_device, on_soft_roce, with_provider
from pvrdma_lab.guest import mac_address
from results import ROUNDS, say, stopped
from served import MTU, boot_on, running_server, served

FIGURES = ["write.bandwidth", "64b.latency"]


def device_alone(results, name, doorbells):
    with running_server() as server:
        for number, node in enumerate(("first", "second"), 1):
            server.add(f"the-{node}-node", mac_address(number), mtu=MTU,
                       doorbells=doorbells)
        for _ in range(ROUNDS):
            results.add(f"{name}_64b_pingpong.latency", device_level.run(
                "served --size 64", server.folder)["latency"])


def with_extended(results, name, guests):
    results.add(f"guest_{name}_extended_64b.rate",
                with_provider(guests, "ib_send_bw -n 50000"))
    return results.add(f"guest_{name}_extended_64b.latency",
                       with_provider(guests, "ib_send_lat -n 5000"))


def in_guests(results, name, doorbells, soft_roce):
    with running_server() as server:
        ours = {"netdev": server.netdev,
                "device": f"pvrdma,fabric=fabric,doorbells={doorbells}"}
        with boot_on(server, *(served(server, number, {"doorbells": doorbells})
                               for number in (1, 2)), ours, ours) as guests:
            for _ in range(ROUNDS):
                with stopped(*guests[2:]):
                    stock = on_device(guests[:2], 5, FIGURES)
                    extended = with_extended(results, name, guests[:2])
                with stopped(*guests[:2]):
                    builtin = on_device(guests[2:], 5, FIGURES)
                with stopped(*guests):
                    for guest in soft_roce:
                        guest.monitor.execute("cont")
                    theirs = results.add(
                        f"guest_beside_{name}_rxe_64b.latency",
                        on_soft_roce(soft_roce)["64b.latency"])
                    for guest in soft_roce:
                        guest.monitor.execute("stop")
                results.compare(f"{name}_lat_vs_rxe", stock["64b.latency"],
                                theirs, True)
                results.compare(f"{name}_extended_lat_vs_rxe", extended,
                                theirs, True)
                for figure, word in zip(FIGURES, ("bw", "lat")):
                    results.compare(
                        f"{name}_{word}_vs_builtin",
                        results.add(f"guest_{name}_{figure}", stock[figure]),
                        results.add(f"guest_beside_{name}_{figure}",
                                    builtin[figure]), word == "lat")


def measure(results):
    # On a cable of their own, as the server's switch would slow Soft-RoCE.
    with boot_pair("stream") as soft_roce:
        for guest in soft_roce:
            guest.configure("rxe", MTU)
        with stopped(*soft_roce):
            for name, doorbells in (("server", "trapped"),
                                    ("server_polled", "polled")):
                say(f"Server level: {doorbells} doorbells")
                device_alone(results, name, doorbells)
                in_guests(results, name, doorbells, soft_roce)
