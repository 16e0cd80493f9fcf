# SPDX-License-Identifier: GPL-2.0-or-later
"""A machine without a CPU. The test is its driver, through QEMU's qtest."""

import contextlib
import struct
import tempfile
from pathlib import Path

from pvrdma_lab.guest import network_arguments
from pvrdma_lab.monitor import Monitor
from pvrdma_lab.qemu import Qemu

PAGE = 4096
NIC, FUNCTION = 0x80, 0x81
MSIX, REGISTERS, DOORBELLS, NIC_BAR = (0xe0000000 + (n << 24)
                                       for n in range(4))
SHARED_LOW, SHARED_HIGH, CONTROL, REQUEST, ERROR, MASK = (
    REGISTERS + offset for offset in (4, 8, 0xc, 0x10, 0x14, 0x1c))
MEMORY, BUS_MASTER = 2, 4
QUERY_PORT, CREATE_PD, CREATE_CQ, CREATE_QP, MODIFY_QP = 0, 2, 6, 9, 10
RC, ERROR_STATE, SEND, SEND_DOORBELL, DEPTH = 2, 6, 2, 1 << 30, 16


class BareMachine:
    def __init__(self, qemu):
        self.monitor = Monitor(qemu.connections[0])
        qemu.connections[1].settimeout(60)
        self.qtest = qemu.connections[1].makefile("rw")
        self.next_page = 1 << 20
        for function, register, value in (
                (NIC, 0x10, NIC_BAR), (NIC, 4, MEMORY), (FUNCTION, 0x10, MSIX),
                (FUNCTION, 0x14, REGISTERS), (FUNCTION, 0x18, DOORBELLS),
                (FUNCTION, 4, MEMORY | BUS_MASTER)):
            self.configure(register, value, function)

    def ask(self, command, *numbers):
        print(command, *map(hex, numbers), file=self.qtest, flush=True)
        status, *answer = self.qtest.readline().split()
        assert status == "OK", answer
        return int(answer[0], 0) if answer else None

    def configure(self, register, value=None, function=FUNCTION):
        self.ask("outl", 0xcf8, 1 << 31 | function << 8 | register)
        return (self.ask("inl", 0xcfc) if value is None
                else self.ask("outl", 0xcfc, value))

    def store(self, address, layout, *values):
        data = struct.pack(f"<{layout}", *values)
        for at in range(0, len(data), 8):
            self.ask("writeq", address + at,
                     int.from_bytes(data[at:at + 8], "little"))

    def stats(self):
        return self.monitor.execute("qom-get", path="rdma0", property="stats")

    def page(self):
        self.next_page += PAGE
        return self.next_page - PAGE

    def directory(self, *pages):
        directory, table = self.page(), self.page()
        self.store(directory, "Q", table)
        self.store(table, f"{len(pages)}Q", *pages)
        return directory

    def succeeds(self, register, value):
        self.ask("writel", register, value)
        return not self.ask("readl", ERROR)

    def activate(self, shared=None, command=None, response=None, events=None):
        """Each address that is left out is a new page."""
        self.slot = command or self.page()
        self.response = response or self.page()
        region = self.page()
        self.store(
            region, "I12xQQQQQQQ", 20, self.slot, self.response, 2,
            events or self.directory(self.page(), self.page()),
            2, self.directory(self.page(), self.page()), DOORBELLS // PAGE)
        self.ask("writel", SHARED_LOW, (shared or region) & 0xffffffff)
        return (self.succeeds(SHARED_HIGH, (shared or region) >> 32)
                and self.succeeds(MASK, 0) and self.succeeds(CONTROL, 0))

    def command(self, code, layout, *values):
        """Returns the first words of the response, or None if it fails."""
        # What is not RAM gets only the device's accesses.
        if self.slot < self.next_page:
            self.ask("memset", self.slot, PAGE, 0)
            self.store(self.slot, f"8xI4x{layout}", code, *values)
        if not self.succeeds(REQUEST, 0):
            return None
        return [self.ask("readl", self.response + at) for at in (16, 20)]

    def answers(self):
        return self.command(QUERY_PORT, "B", 1) is not None


class FailedQp:
    """It answers each request with a flush, so it reads and writes at once."""

    def __init__(self, machine, requests=None, completions=None):
        self.machine, self.posted = machine, 0
        self.state = machine.page()
        self.requests = requests or machine.page()
        self.completions = completions or machine.page()
        pd, _ = machine.command(CREATE_PD, "I", 0)
        cq, _ = machine.command(
            CREATE_CQ, "QIII",
            machine.directory(machine.page(), self.completions), 0, DEPTH, 2)
        _, self.handle = machine.command(
            CREATE_QP, "Q4I5I8xHH2xBB",
            machine.directory(self.state, self.requests, machine.page()),
            pd, cq, cq, 0, DEPTH, DEPTH, 1, 1, 0, 3, 1, 1, RC)
        assert machine.command(MODIFY_QP, "III", self.handle, 1, ERROR_STATE)

    def ring(self):
        self.posted += 1
        self.machine.ask("writel", self.state, self.posted)
        self.machine.ask("writel", DOORBELLS, SEND_DOORBELL | self.handle)

    def completes(self):
        """Whether a request's id gets from its ring to the CQ's."""
        slot = self.posted
        self.machine.store(self.requests + 128 * slot, "Q8xI", 77, SEND)
        self.ring()
        return self.machine.ask("readq", self.completions + 64 * slot) == 77


@contextlib.contextmanager
def bare_machine(*options, netdev="hubport,hubid=0"):
    def arguments(channels):
        return ["-M", "q35", "-m", "64M", "-nodefaults", "-display", "none",
                "-accel", "qtest", "-qtest-log", "none", "-d", "guest_errors",
                "-chardev", f"{channels[0]},id=qmp", "-qmp", "chardev:qmp",
                "-chardev", f"{channels[1]},id=test", "-qtest", "chardev:test",
                *options, *network_arguments(1, netdev, "pvrdma")]

    with tempfile.TemporaryDirectory(prefix="pvrdma-") as folder:
        qemu = Qemu(arguments, Path(folder, "log"), 1, [], None)
        try:
            machine = BareMachine(qemu)
            machine.process, machine.log = qemu.process, qemu.log
            yield machine
        finally:
            qemu.stop()
            print(qemu.log.read_text())
