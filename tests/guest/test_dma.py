# SPDX-License-Identifier: GPL-2.0-or-later
"""DMA and interrupts that a guest aims at the wrong place."""

import time

import pytest
from bare import (BUS_MASTER, CONTROL, DOORBELLS, FUNCTION, MEMORY, MSIX,
                  NIC_BAR, PAGE, REGISTERS, REQUEST, FailedQp, bare_machine)
from programs import compiled, eventually

ROM, DIMM, IOMMU = 0xfffff000, 1 << 32, 0xfed90000
NOT_RAM = {"registers": REGISTERS, "doorbells": DOORBELLS, "msix": MSIX,
           "vmxnet3": NIC_BAR, "ioapic": 0xfec00000, "hole": 0x70000000,
           "end of the address space": 2**64 - PAGE}
RESET = 2


def expect_usable(machine):
    assert machine.succeeds(CONTROL, RESET)
    assert machine.activate() and FailedQp(machine).completes()


@pytest.fixture(scope="module")
def shared_machine():
    with bare_machine() as machine:
        yield machine


@pytest.fixture
def machine(shared_machine):
    assert shared_machine.succeeds(CONTROL, RESET)
    yield shared_machine
    expect_usable(shared_machine)


@pytest.mark.parametrize("use", ["shared", "command", "response", "events",
                                 "requests", "completions"])
@pytest.mark.parametrize("target", NOT_RAM)
def test_only_ram_is_reached(machine, target, use):
    before = machine.stats()
    if use in ("requests", "completions"):
        assert machine.activate()
        FailedQp(machine, **{use: NOT_RAM[target]}).ring()
    else:
        assert not (machine.activate(**{use: NOT_RAM[target]})
                    and machine.answers())
    after = machine.stats()
    assert after["bad_dma"] > before["bad_dma"]
    for name in ("bad_reentries", "bad_doorbells"):
        assert after[name] == before[name]


def test_rom_is_not_written(machine):
    before = machine.ask("read", ROM, PAGE)
    assert not (machine.activate(response=ROM) and machine.answers())
    assert machine.ask("read", ROM, PAGE) == before


def test_bus_mastering_off(machine):
    assert machine.activate()
    qp = FailedQp(machine)
    assert qp.completes()
    machine.configure(4, MEMORY)
    assert not qp.completes() and not machine.answers()
    machine.configure(4, MEMORY | BUS_MASTER)


@pytest.mark.parametrize("target, value", [
    (REQUEST, 0), (CONTROL, RESET), (DOORBELLS, 1 << 30)])
def test_interrupt_aimed_at_our_own_bar(machine, target, value):
    """Obeyed, the first would make each command start the next, for ever."""
    capability = machine.configure(0x34) & 0xff
    machine.store(MSIX, "QII", target, value, 0)
    machine.configure(capability, 1 << 31)
    assert machine.activate()
    before = machine.stats()
    assert machine.answers() and machine.answers()
    after = machine.stats()
    machine.configure(capability, 0)
    assert after["commands"] == before["commands"] + 2
    assert after["bad_reentries"] == before["bad_reentries"] + 2


@pytest.mark.parametrize("ring", ["requests", "completions"])
def test_unplugged_memory(ring):
    with bare_machine("-m", "64M,slots=1,maxmem=1G", "-object",
                      "memory-backend-ram,id=more,size=2M", "-device",
                      f"pc-dimm,id=dimm,memdev=more,addr={DIMM}") as machine:
        assert machine.activate()
        qp = FailedQp(machine, **{ring: DIMM})
        assert qp.completes()
        machine.monitor.execute("device_del", id="dimm")
        # ACPI's eject register. Without its backend, the memory is unmapped.
        machine.ask("outb", 0xa14, 8)
        machine.monitor.execute("object-del", id="more")
        assert not qp.completes()
        assert machine.stats()["bad_dma"]
        expect_usable(machine)


def map_low_memory(machine):
    """Returns the page table for the first 2 MiB, which map to themselves."""
    present, writable = 1, 3
    root, contexts, top, middle, table = (machine.page() for _ in range(5))
    machine.store(root, "Q", contexts | present)
    three_levels_in_domain_1 = 0x101
    machine.store(contexts + 16 * FUNCTION, "QQ", top | present,
                  three_levels_in_domain_1)
    machine.store(top, "Q", middle | writable)
    machine.store(middle, "Q", table | writable)
    machine.store(table, "512Q", *(n * PAGE | writable for n in range(512)))
    machine.ask("writeq", IOMMU + 0x20, root)
    for set_root_then_enable in (1 << 30, 1 << 31):
        machine.ask("writel", IOMMU + 0x18, set_root_then_enable)
    return table


@pytest.mark.parametrize("ring", ["requests", "completions"])
@pytest.mark.parametrize("scope", ["all", "domain", "page"])
def test_revoked_mapping(scope, ring):
    with bare_machine("-device", "intel-iommu,aw-bits=39") as machine:
        table = map_low_memory(machine)
        assert machine.activate()
        qp = FailedQp(machine)
        assert qp.completes()
        page = getattr(qp, ring)
        machine.store(table + page // PAGE * 8, "Q", 0)
        granularity = 1 + ["all", "domain", "page"].index(scope)
        machine.store(IOMMU + 0xf0, "QQ", page,
                      1 << 63 | granularity << 60 | 1 << 32)
        assert not qp.completes()
        assert machine.stats()["bad_dma"]
        expect_usable(machine)


def read_with_a_disk(machine, address):
    """Has a legacy virtio disk's own thread fetch a request from there."""
    ports, function, driver_ready, chained, writable = 0xc000, 0x88, 7, 1, 2
    machine.configure(0x10, ports, function)
    machine.configure(4, 1 | BUS_MASTER, function)
    table_pages = machine.ask("inw", ports + 12) * 16 // PAGE
    descriptors, *_, available = (machine.page()
                                  for _ in range(table_pages + 1))
    *_, status = (machine.page() for _ in range(table_pages + 1))
    machine.ask("outl", ports + 8, descriptors // PAGE)
    machine.ask("outb", ports + 18, driver_ready)
    machine.store(descriptors, "QIHHQIHH", address, 16, chained, 1,
                  status, 1, writable, 0)
    machine.store(available, "HH4x", 0, 1)
    machine.ask("outw", ports + 16, 0)
    return lambda: machine.ask("readw", available + PAGE + 2) == 1


def test_doorbell_races_with_unplug(tmp_path, monkeypatch):
    """An I/O thread comes as a vCPU does under KVM: without the big lock."""
    order = tmp_path / "hold"
    preload = compiled("hold-lock", "-shared", "-fPIC")
    monkeypatch.setenv("HOLD_LOCK", str(order))
    monkeypatch.setenv("LD_PRELOAD", str(preload))
    with bare_machine("-M", "pc", "-object", "iothread,id=thread",
                      "-blockdev", "null-co,node-name=disk", "-device",
                      "virtio-blk,drive=disk,iothread=thread,addr=11"
                      ) as machine:
        always_has_big_lock = machine.monitor.execute(
            "query-version")["qemu"]["major"] < 11
        order.touch()
        answered = read_with_a_disk(machine, DOORBELLS)
        eventually(order.with_suffix(".held").exists)
        if always_has_big_lock:
            order.unlink()
        # ACPI's eject register.
        machine.ask("outl", 0xae08, 1 << (FUNCTION >> 3))
        assert machine.monitor.execute("query-rdma") == []
        # By now the memory map has let go, and only that thread holds it.
        time.sleep(0.5)
        order.unlink(missing_ok=True)
        eventually(answered)
