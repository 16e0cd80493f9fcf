# SPDX-License-Identifier: GPL-2.0-or-later
"""Any number of guests on the server's switch, and impairing their links."""

import contextlib

from served import boot_on, running_server

SOFT_ROCE = {"device": None}


@contextlib.contextmanager
def boot_cluster(*arguments, **common):
    """A guest for each set of arguments, with its network up; and the server.
    """
    with running_server() as server, boot_on(server, *(
            {"netdev": server.netdev} | common | these
            for these in arguments)) as guests:
        yield guests, server


@contextlib.contextmanager
def losing(server, share):
    """The switch loses this share of the RoCE frames."""
    server.monitor.execute("switch-set-link", loss=share)
    try:
        yield
    finally:
        server.monitor.execute("switch-set-link")


@contextlib.contextmanager
def injecting(guest, *rules):
    """Checks afterwards that each kind of fault has happened."""
    for rule in rules:
        guest.monitor.execute("rdma-inject", id="rdma0", **rule)
    try:
        yield
        fired = {rule["fault"]
                 for rule in guest.monitor.execute("query-rdma-faults")
                 if rule["hits"]}
        assert fired == {rule["fault"] for rule in rules}
    finally:
        guest.monitor.execute("rdma-clear-faults")
