#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""rds_rdma.py OWN [SERVER]: the server writes 1 MiB to the client's memory by
RDS's RDMA, and reads another."""

import ctypes
import mmap
import random
import socket
import struct
import sys

SOL_RDS = 276
RDS_CMSG_RDMA_ARGS, RDS_CMSG_RDMA_MAP = 1, 3
RDS_RDMA_READWRITE, RDS_RDMA_FENCE = 1, 2
PORT = 4000
SIZE = 1 << 20

rds = socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET)
rds.bind((sys.argv[1], PORT))
# Only to tell that the server is ready, and when it may go.
listener = socket.create_server(("", PORT))
memory = mmap.mmap(-1, SIZE, mmap.MAP_PRIVATE)
start = ctypes.addressof(ctypes.c_char.from_buffer(memory))


def offer(server):
    """The first message makes the connection, which a registration needs."""
    rds.sendto(b"hello", server)
    rds.recv(10)
    cookie = ctypes.c_uint64()
    rds.sendmsg([b"mapped"], [(SOL_RDS, RDS_CMSG_RDMA_MAP, struct.pack(
        "4Q", start, SIZE, ctypes.addressof(cookie), 0))], 0, server)
    assert rds.recv(10) == b"done"


def transfer(flags):
    rds.sendto(*rds.recvfrom(10))
    _, ((_, _, cookie),), _, client = rds.recvmsg(10, 100)
    vector = (ctypes.c_uint64 * 2)(start, SIZE)
    rds.sendmsg([b"done"], [(SOL_RDS, RDS_CMSG_RDMA_ARGS, cookie + struct.pack(
        "6Q", 0, SIZE, ctypes.addressof(vector), 1, flags, 0))], 0, client)


written, read = (random.Random(seed).randbytes(SIZE) for seed in (1, 2))
if sys.argv[2:]:
    offer((sys.argv[2], PORT))
    assert memory[:] == written
    memory[:] = read
    offer((sys.argv[2], PORT))
    socket.create_connection((sys.argv[2], PORT))
else:
    memory[:] = written
    transfer(RDS_RDMA_READWRITE)
    transfer(RDS_RDMA_FENCE)
    listener.accept()
    assert memory[:] == read
print("checked", SIZE, "bytes each way")
