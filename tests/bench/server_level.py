# SPDX-License-Identifier: GPL-2.0-or-later
"""pvrdma-server under Debian's QEMU, beside our own QEMU with fabric=."""

import device_level
from guest_level import on_device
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


def in_guests(results, name, doorbells):
    with running_server() as server:
        ours = {"netdev": server.netdev,
                "device": f"pvrdma,fabric=fabric,doorbells={doorbells}"}
        with boot_on(server, *(served(server, number, {"doorbells": doorbells})
                               for number in (1, 2)), ours, ours) as guests:
            for _ in range(ROUNDS):
                with stopped(*guests[2:]):
                    stock = on_device(guests[:2], 5, FIGURES)
                with stopped(*guests[:2]):
                    builtin = on_device(guests[2:], 5, FIGURES)
                for figure, word in zip(FIGURES, ("bw", "lat")):
                    results.compare(
                        f"{name}_{word}_vs_builtin",
                        results.add(f"guest_{name}_{figure}", stock[figure]),
                        results.add(f"guest_beside_{name}_{figure}",
                                    builtin[figure]), word == "lat")


def measure(results):
    for name, doorbells in (("server", "polled"),
                            ("server_trapped", "trapped")):
        say(f"Server level: {doorbells} doorbells")
        device_alone(results, name, doorbells)
        in_guests(results, name, doorbells)
