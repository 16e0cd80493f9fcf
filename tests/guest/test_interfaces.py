# SPDX-License-Identifier: GPL-2.0-or-later
"""VLANs, macvlans, bridges, bonds, and a MAC that the guest has chosen."""

import pytest
from cluster import SOFT_ROCE, boot_cluster
from frames import ROCE_PORT, captured
from interfaces import OWN_MAC, address_of, rping, upper_interface
from machines import exchange
from programs import checked_traffic, eventually, moved_by, peers
from pvrdma_lab.migration import migrate
from served import MTU

pytestmark = pytest.mark.threads
extended = pytest.mark.extended
GIDS = "/sys/class/infiniband/*/ports/1/gids"


@pytest.fixture(scope="module")
def booted():
    with boot_cluster({}, {}, SOFT_ROCE) as guests_and_switch:
        yield guests_and_switch


def gid_index(guest):
    listing = (f"cd {GIDS} && grep -l c633:640{guest.number} $(seq 0 15) 2>&-;"
               "true")
    eventually(lambda: guest.run(listing))
    return guest.run(listing).split()[0]


def pingpong(server, client, flags="", kind="rc"):
    command = f"ibv_{kind}_pingpong -c -n 20 -s 1000 {flags} -g"
    for output in exchange(
            server, f"{command} {gid_index(server)}", client,
            f"{command} {gid_index(client)} {address_of(server)}", 30):
        assert "20 iters in" in output and "invalid" not in output, output


def tags_from(guest, frames):
    return {frame[12:16].hex() for frame in frames
            if frame[6:12] == guest.mac and ROCE_PORT in (frame[36:38],
                                                          frame[40:42])}


def test_vlan(booted):
    (ours, other, rxe), switch = booted
    with upper_interface("vlan", ours, other, rxe):
        with captured(switch) as frames:
            pingpong(rxe, ours)
            pingpong(ours, other)
            pingpong(ours, other, kind="ud")
            rping(rxe, ours)
        assert tags_from(ours, frames) == {"8100a007"}
        with captured(switch) as frames:
            pingpong(ours, rxe, "-l 3")
        assert tags_from(ours, frames) == {"81006007"}

        listener = ours.start(f"exec rping -s -a {address_of(ours)}", 8)
        ours.run("lab-await-listener")
        caller = rxe.start(f"exec rping -c -a {address_of(ours)}", 5)
        eventually(lambda: "cannot accept a connection on a VLAN"
                   in ours.log.read_text())
        assert caller.wait(60).status and listener.wait(60).status


@pytest.mark.parametrize("kind", [
    "macvlan", pytest.param("bridge", marks=extended),
    pytest.param("bond", marks=extended)])
def test_mac_of_its_own(booted, kind):
    (ours, other, rxe), _ = booted
    with upper_interface(kind, ours, other):
        pingpong(ours, other)
        rping(other, ours)
        rping(ours, ours)
        rxe.run(f"ip address add {address_of(rxe)}/24 dev eth0")
        pingpong(rxe, ours)
        rxe.configure("rxe", MTU)


@extended
def test_macvlan_beside_the_same_host_link(tmp_path):
    with boot_cluster({}, {}, device=f"pvrdma,fabric={tmp_path}") as (pair, _):
        eventually(lambda: peers(pair[0]) == 1)
        pair[1].run(f"ip address add {address_of(pair[1])}/24 dev eth0")
        with upper_interface("macvlan", pair[0]), moved_by(pair[0]) as moved:
            pingpong(*pair)
        assert moved["tx_packets"] and not moved["fabric_tx_packets"]


def test_chosen_mac_lasts(booted):
    """Last, as it leaves that MAC."""
    (ours, other, _), _ = booted
    ours.run(f"ip link set eth0 address {OWN_MAC.format(9)}; "
             "ip link set eth0 down; ip link set eth0 up")
    other.run(f"ip neigh flush all; ping -c 1 -w 20 {ours.ipv4}")
    with checked_traffic(ours, other):
        migrate(ours, 600)
    other.run(f"ping -c 1 -w 20 {ours.ipv4}")
