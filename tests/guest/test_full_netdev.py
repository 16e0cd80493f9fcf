# SPDX-License-Identifier: GPL-2.0-or-later
"""A stream over TCP whose other end stops reading."""

import signal

import pytest
from cables import boot_pair, tcp_pair
from machines import boot, stream_on
from programs import start_traffic
from frames import LENGTH

PING = "ping -q -i 0.001 -W 1 -s 8000 -c {} 192.0.2.9; true"


@pytest.mark.parametrize("kind", [
    "stream", pytest.param("socket", marks=pytest.mark.extended)])
def test_stop_cuts_no_frame(tmp_path, kind):
    theirs, ours = tcp_pair()
    netdev = stream_on(theirs)
    if kind == "socket":
        netdev["netdev"] = f"socket,fd={theirs.fileno()}"
    with theirs, ours, boot(tmp_path, netdev) as (guest,):
        guest.configure("pvrdma", 9000)
        guest.run("arp -s 192.0.2.9 02:00:00:00:00:09")
        stream = ours.makefile("rb")
        ours.settimeout(60)
        # More than the sockets hold. The last ping is the only short one.
        for _ in range(3):
            guest.run(PING.format(300))
            guest.monitor.execute("stop")
            guest.monitor.execute("cont")
            shell = guest.start("ping -q -c 1 -W 1 -s 777 192.0.2.9; true")
            length = 0
            while length != 777 + 42:
                length, = LENGTH.unpack(stream.read(LENGTH.size))
                assert length < 9000
                assert stream.read(length)[6:12] == guest.mac
            shell.wait(60)


@pytest.mark.extended
def test_requests_that_wait_time_out():
    with boot_pair("stream") as (server, client):
        for guest in (server, client):
            guest.configure("pvrdma", 9000)
        _, writing = start_traffic("ib_write_bw -F -x 1 -s 1048576 -D 100",
                                   server, client)
        server.process.send_signal(signal.SIGSTOP)
        try:
            output = writing.wait(30).output
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert "status 12" in output, output
        assert "stopped reading" in client.log.read_text()
