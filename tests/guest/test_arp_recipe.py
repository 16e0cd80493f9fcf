# SPDX-License-Identifier: GPL-2.0-or-later
"""pvrdma-check's settings for a host with two ports on one subnet."""

import re

from check_hosts import SECOND_PORT, ModelHost, check
from nested import script

PF, VF = "enp3s0f0", "enp3s0f0v0"
PF_MAC, VF_MAC = "52:54:00:00:02:01", "52:54:00:00:02:02"
PF_ADDRESS, VM, PEER = "198.51.100.1", "198.51.100.11", "198.51.100.99"
HOST, SWITCH = "/bin/ip netns exec host", "/bin/ip netns exec switch"
NETWORK = f"""
modprobe -a veth bridge; mkdir -p /var/run;
/bin/ip netns add host; /bin/ip netns add switch;
{SWITCH} /bin/ip link add br0 up type bridge;
{SWITCH} /bin/ip address add {PEER}/24 dev br0;
""" + "".join(f"""
{HOST} /bin/ip link add {name} address {mac} type veth
peer to{name} netns switch;
{SWITCH} /bin/ip link set to{name} up master br0;
{HOST} /bin/ip link set {name} up;
{HOST} /bin/ip address add {address}/24 dev {name};
""" for name, mac, address in ((PF, PF_MAC, PF_ADDRESS),
                               (VF, VF_MAC, "198.51.100.2"))) + f"""
{HOST} /bin/ip address add {VM}/32 dev {VF}
"""


def who_answers(guest, address):
    return set(re.findall(r"\[(\S+)\]", guest.run(
        f"{SWITCH} arping -b -c 2 -I br0 {address}")))


def learnt_from_the_hosts_request(guest):
    """The host's route to the peer is on the physical function."""
    return set(re.findall(r"lladdr (\S+)", guest.run(script(f"""
{HOST} /bin/ip neighbour flush all; {SWITCH} /bin/ip neighbour flush all;
{HOST} ping -c 1 -I {VM} {PEER}; {SWITCH} /bin/ip neighbour show {VM}"""))))


def test_only_the_virtual_function_speaks_for_a_guest(two_devices):
    guest = two_devices[0]
    fix = check(ModelHost("mlx5"), SECOND_PORT).checks["arp"]["fix"]
    settings = fix.replace("port0/5", PF).replace("port0", VF).split()[1:]
    guest.run(script(NETWORK))
    assert who_answers(guest, VM) == {PF_MAC, VF_MAC}
    assert learnt_from_the_hosts_request(guest) == {PF_MAC}

    guest.run(f"{HOST} bash -c 'sysctl -w {' '.join(settings)}'")
    assert who_answers(guest, VM) == {VF_MAC}
    assert who_answers(guest, PF_ADDRESS) == {PF_MAC}
    assert learnt_from_the_hosts_request(guest) == {VF_MAC}
