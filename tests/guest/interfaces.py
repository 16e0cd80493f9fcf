# SPDX-License-Identifier: GPL-2.0-or-later
"""Giving guests an address on an interface above their vmxnet3."""

import contextlib

from machines import exchange
from served import MTU

OWN_MAC = "02:00:00:00:00:{:02x}"
UPPERS = {
    "macvlan": "ip link add upper link eth0 address {mac} type macvlan",
    "bridge": "ip link add upper address {mac} type bridge; "
              "ip link set eth0 master upper",
    "bond": "ip link add upper address {mac} mtu 9000 type bond; "
            "ip link set eth0 down; ip link set eth0 master upper",
    "vlan": "ip link add upper link eth0 type vlan id 7 egress-qos-map 0:5",
}


def address_of(guest):
    return f"198.51.100.{guest.number}"


def with_iproute2(guest, commands):
    guest.run(f'set -e; ip() {{ /bin/ip "$@"; }}; {commands}')


@contextlib.contextmanager
def upper_interface(kind, *guests):
    """Only that interface answers for its address, as in a container."""
    for guest in guests:
        guest.run("modprobe -a 8021q macvlan bridge bonding; "
                  "echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore")
        with_iproute2(
            guest, UPPERS[kind].format(mac=OWN_MAC.format(guest.number))
            + f"; ip address add {address_of(guest)}/24 dev upper; "
            "ip link set upper up")
    try:
        for guest in guests:
            guest.run(f"ping -c 1 -w 20 {address_of(guests[0])}")
        yield
    finally:
        for guest in guests:
            guest.run("/bin/ip link delete upper")
            guest.configure("pvrdma" if guest.has_device else "rxe", MTU)


def rping(server, client, seconds=60):
    command = f"rping -V -C 5 -a {address_of(server)}"
    output = exchange(server, f"{command} -s", client, f"{command} -c -v",
                      seconds)[1]
    assert output.count("ping data") == 5, output
