#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""rds_echo.py OWN [SERVER]: echoes RDS messages, or sends and checks them."""

import random
import socket
import sys

SOL_RDS, SO_RDS_TRANSPORT, RDS_TRANS_IB = 276, 8, 0
PORT = 4000
SIZES = [1, 100, 4096, 5000, 70000] * 20

rds = socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET)
rds.bind((sys.argv[1], PORT))
assert rds.getsockopt(SOL_RDS, SO_RDS_TRANSPORT) == RDS_TRANS_IB
# Only to tell that the server is ready, and when it may go.
listener = socket.create_server(("", PORT))
for index, size in enumerate(SIZES):
    if sys.argv[2:]:
        sent = random.Random(index).randbytes(size)
        rds.sendto(sent, (sys.argv[2], PORT))
        assert rds.recv(max(SIZES)) == sent
    else:
        rds.sendto(*rds.recvfrom(max(SIZES)))
if sys.argv[2:]:
    socket.create_connection((sys.argv[2], PORT))
else:
    listener.accept()
print(len(SIZES), "messages")
