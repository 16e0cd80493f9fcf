# SPDX-License-Identifier: GPL-2.0-or-later
"""Two RDMA hosts and a Soft-RoCE peer on a switch, and a VM that moves."""

import contextlib
import itertools
import tempfile
from pathlib import Path

from nested import MTU, RDMA_PREFIXES, NestedGuest, RdmaHost
from programs import check_kernel
from pvrdma_lab import migration
from pvrdma_lab.guest import Guest
from pvrdma_lab.server import Server

RECONNECT = ",migration=reconnect,trust-guest=on"
PORTS = itertools.count(4444)


class Mover:
    """`guest` is the VM in the QEMU that has it now."""

    def __init__(self, hosts, peer):
        self.hosts, self.peer = hosts, peer
        self.guest = self.launch(hosts[0])
        self.guest.wait_for_boot()
        self.guest.configure("pvrdma", MTU)

    def launch(self, host, properties="", **more):
        return NestedGuest(host, tools=True, steered=True,
                           properties=RECONNECT + properties, **more)

    def other_host(self):
        return self.hosts[self.guest.host is self.hosts[0]]

    def destination(self, **more):
        """Returns a QEMU that waits on the other host, and its address."""
        target = self.launch(self.other_host(), incoming=self.guest, **more)
        uri = f"tcp:{target.host.ipv4}:{next(PORTS)}"
        target.monitor.execute("migrate-incoming", uri=uri,
                               **{"exit-on-error": False})
        return target, uri

    def move(self, downtime_ms=20000):
        """No command may be running. Returns the source's query-migrate."""
        target, uri = self.destination()
        self.guest.monitor.execute("migrate-set-capabilities", capabilities=[
            {"capability": "return-path", "state": True}])
        sent = migration.check(migration.send(self.guest, uri, downtime_ms))
        migration.check(migration.outcome(target.monitor))
        source, self.guest = self.guest, target
        assert f"{source.ipv4}/" not in source.host.run("ip address")
        source.stop()
        return sent


@contextlib.contextmanager
def mover():
    with contextlib.ExitStack() as running:
        folder = Path(running.enter_context(
            tempfile.TemporaryDirectory(prefix="pvrdma-")))
        running.callback(Server(folder).stop)
        hosts = [RdmaHost(folder, Server.netdev, number=number)
                 for number in (1, 3)]
        peer = Guest(2, folder, Server.netdev, device=None, tools=True)
        for each in (*hosts, peer):
            running.callback(each.stop)
        for host in hosts:
            host.wait_for_boot()
            host.prepare()
            # Only the host that has the guest's address may answer for it.
            host.run("cd /proc/sys/net/ipv4/conf; echo 0 >all/proxy_arp; "
                     "echo 1 >default/proxy_arp; echo 0 >eth0/proxy_arp")
            host.start_mux(f"--add-addresses {RDMA_PREFIXES} --steer")
        peer.wait_for_boot()
        peer.configure("rxe", MTU)
        moving = Mover(hosts, peer)
        yield moving
        for each in (moving.guest, *hosts):
            check_kernel(each)
