#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs as each MPI rank: checked point-to-point, all-to-all and one-sided."""

import array
import random

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK, RANKS = WORLD.Get_rank(), WORLD.Get_size()


def message(sender, receiver, size):
    return random.Random(f"{sender} {receiver} {size}").randbytes(size)


def point_to_point(size):
    for step in range(1, RANKS):
        to, source = (RANK + step) % RANKS, (RANK - step) % RANKS
        received = bytearray(size)
        WORLD.Sendrecv(message(RANK, to, size), to, recvbuf=received,
                       source=source)
        assert received == message(source, RANK, size)


def all_to_all(size):
    received = bytearray(size * RANKS)
    WORLD.Alltoall(b"".join(message(RANK, to, size) for to in range(RANKS)),
                   received)
    assert received == b"".join(message(source, RANK, size)
                                for source in range(RANKS))


def one_sided(size):
    """The window is a counter, and then a slot for each rank."""
    window = MPI.Win.Allocate(8 + size * RANKS, comm=WORLD)
    memory = memoryview(window.tomemory())
    memory[:8] = bytes(8)
    window.Fence()
    for to in range(RANKS):
        window.Put(message(RANK, to, size), to, target=8 + RANK * size)
        window.Accumulate(array.array("q", [RANK + 1]), to, target=0)
        window.Fence()
    assert memory[:8].cast("q")[0] == sum(range(RANKS + 1))
    for holder in range(RANKS):
        fetched = bytearray(size)
        window.Get(fetched, holder, target=8 + RANK * size)
        window.Fence()
        assert fetched == message(RANK, holder, size)
    window.Free()


for check, sizes in ((point_to_point, (8, 3000, 500000)),
                     (all_to_all, (8, 100000)), (one_sided, (100000,))):
    for each in sizes:
        check(each)
print(f"rank {RANK} of {RANKS} passed on {MPI.Get_processor_name()}")
