# SPDX-License-Identifier: GPL-2.0-or-later
"""rdma-core's and perftest's programs, each as a check of (server, client)."""

import contextlib
import functools
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from machines import exchange
from perftest_runs import run_perftest
from pvrdma_lab.errors import LabError
from pvrdma_lab.files import BUILD, TOP
from pvrdma_lab.perftest import ITERATIONS
from pvrdma_lab.shell import SIGNAL

PAYLOAD = Path(__file__).with_name("payload")
# A healthy exchange never moves these.
FAULTS = re.compile(r"bad_.*|.*_failures|completions_failed|.*_error_naks|"
                    r"rx_(invalid_requests|bad_responses)|retries_exhausted|"
                    r"rx_drop_(malformed|icrc|opcode|pkey|qkey|wrong_peer)|"
                    r"tx_drop_over_mtu|duplicate_mac|verbs_errors|gids_.*|"
                    r".._drop_mads|tx_drop_unreachable")
KERNEL_TROUBLE = re.compile(r"BUG:|WARNING:|Oops|Call Trace|ring state invalid"
                            r"|unknown response|completion timeout")


@functools.cache
def compiled(name, *flags):
    made = BUILD / "payload" / name
    made.parent.mkdir(exist_ok=True)
    partial = made.with_suffix(f".{os.getpid()}")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-s",
                    "-o", partial, PAYLOAD / f"{name}.c", *flags], check=True)
    # Another test process may be running it.
    return partial.replace(made)


def version():
    header = (TOP / "hw/rdma/util/rdma_version.h").read_text()
    return re.search(r'PVRDMA_VERSION "(.*)"', header)[1]


def put_program(guest, name):
    return guest.put(compiled(name, "-libverbs"))


def check_kernel(guest):
    messages = guest.run("dmesg")
    assert not KERNEL_TROUBLE.search(messages), messages


@contextlib.contextmanager
def asleep(guest):
    """Suspends the guest to RAM, and wakes it afterwards."""
    shell = guest.start("echo deep >/sys/power/mem_sleep && "
                        "echo mem >/sys/power/state")
    guest.monitor.wait_for("SUSPEND")
    yield
    guest.monitor.execute("system_wakeup")
    shell.wait(150).check()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def expect_traffic(guest, counter, amount=10**6):
    before = guest.stats()[counter]
    eventually(lambda: guest.stats()[counter] > before + amount)


def start_traffic(command, server, client, counter="rx_bytes"):
    """Returns the two ends' shells, once the server sees their traffic."""
    shells = [server.start(f"exec {command}")]
    server.run("lab-await-listener")
    shells.append(client.start(f"exec {command} {server.ipv4}"))
    expect_traffic(server, counter)
    return shells


def kill(*shells):
    for shell in shells:
        shell.send(SIGNAL, bytes([signal.SIGKILL]))
        shell.wait(60)


def live_objects(guest):
    return {name: count for name, count in guest.stats().items()
            if name.startswith("live_")}


def heap_bytes(guest):
    """QEMU's resident memory, less guest RAM and translated code."""
    smaps = Path(f"/proc/{guest.process.pid}/smaps").read_text()
    areas = re.findall(r"^Size: +(\d+).*?^Anonymous: +(\d+)", smaps,
                       re.M | re.S)
    return sum(1024 * int(used) for size, used in areas
               if int(size) < 500 * 1024)


def engine_file(guest, name):
    """One of the files that /proc has for the device's thread."""
    task, = (path for path in Path(f"/proc/{guest.process.pid}/task").iterdir()
             if (path / "comm").read_text() == "pvrdma-engine\n")
    return (task / name).read_text()


def expect_engine_to_sleep(guest):
    def wakeups():
        guest.run("sleep 1")
        return re.findall(r".*ctxt_switches.*", engine_file(guest, "status"))

    eventually(lambda: wakeups() == wakeups())


def peers(guest):
    stats = guest.stats()
    return stats["fabric_joins"] - stats["fabric_leaves"]


def descriptors(guest):
    return len(list(Path(f"/proc/{guest.process.pid}/fd").iterdir()))


@contextlib.contextmanager
def moved_by(guest):
    """Afterwards, holds how far each counter moved."""
    moved, before = {}, guest.stats()
    yield moved
    moved.update((name, value - before[name])
                 for name, value in guest.stats().items())


@contextlib.contextmanager
def checked_traffic(server, client, counter="rx_bytes"):
    """An rping that checks its data, and must still run at the end."""
    command = f"rping -V -S 60000 -a {server.ipv4}"
    watched = server if server.has_device else client
    shells = [server.start(f"exec {command} -s", 900)]
    server.run("until /usr/bin/rdma resource show cm_id | "
               "grep -q 'LISTEN.*rping'; do sleep 0.05; done")
    shells.append(client.start(f"exec {command} -c", 900))
    try:
        expect_traffic(watched, counter)
        yield
        expect_traffic(watched, counter)
        for guest in (server, client):
            guest.run("pidof rping")
    finally:
        for guest in (client, server):
            guest.run("killall -q -KILL rping || true")
        outputs = [shell.wait(60).output for shell in shells]
    assert "mismatch" not in "".join(outputs), outputs


def pingpong(command, server, client):
    outputs = exchange(server, command, client,
                       f"{command} {server.tcp_address}")
    for output in outputs:
        assert re.search(r"\d+ iters in", output), output
        assert "invalid data" not in output, output


def check_region(size, server, client, **limit):
    """READs and WRITEs a whole region, and checks every byte."""
    command, = {f"{put_program(guest, 'check-region')} {size}"
                for guest in (server, client)}
    for output in exchange(server, command, client,
                           f"{command} {server.tcp_address}", **limit):
        assert output == f"checked {size} bytes\n"


def rping(family, server, client, size=5000):
    command = f"rping -V -C 10 -S {size} -a {getattr(server, family)}"
    try:
        _, output = exchange(server, f"{command} -s",
                             client, f"{command} -c -v")
    except LabError as error:
        # At its end, rping closes a channel that its other thread still reads.
        output = str(error)
        if "rdma_get_cm_event: Bad file descriptor" not in output:
            raise
    assert output.count("ping data: rdma-ping-") == 10, output
    assert "mismatch" not in output, output


def cm_example(command, server, client):
    for output in exchange(server, command, client,
                           f"{command} -s {server.ipv4}"):
        assert "data transfers complete" in output, output
        assert "return status 0" in output, output


def perftest(command, server, client, **limit):
    asked = int(re.search(r" -n (\d+)", command)[1])
    assert run_perftest(server, client, command, **limit)[ITERATIONS] >= asked


def perftest_commands():
    for operation in ("send", "write", "read", "atomic"):
        size = "" if operation == "atomic" else " -s 10000"
        for flags in ("", " -R", " -b", " -R -b"):
            yield f"ib_{operation}_bw -n 200{size}{flags}"
        for flags in ("", " -R"):
            yield f"ib_{operation}_lat -n 20{flags}"
    yield "ib_atomic_bw -n 200 -A CMP_AND_SWAP"
    yield "ib_send_lat -n 20 -c UD -s 1000"
    yield "ib_write_bw -n 20 -s 1048576 -q 4 -t 4"
    yield "ib_read_bw -n 20 -s 1048576 -t 4"


def named(check, commands):
    return {command: functools.partial(check, command) for command in commands}


PROGRAMS = {
    **named(pingpong, [f"ibv_{kind}_pingpong -g 1 -c -n 200{size}{events}"
                       for kind, size in (("rc", ""), ("ud", " -s 1000"),
                                          ("srq", ""))
                       for events in ("", " -e")]),
    **named(pingpong, ["ibv_rc_pingpong -g 1 -c -n 500 -s 20480",
                       "ibv_rc_pingpong -g 2 -c -n 50"]),
    "check-region": functools.partial(check_region, 3000000),
    "rping ipv4": functools.partial(rping, "ipv4"),
    "rping ipv6": functools.partial(rping, "ipv6"),
    **named(cm_example, ["ucmatose -c 3", "udaddy"]),
    **named(perftest, perftest_commands()),
}


def run_through_devices(check, server, client, devices, link=""):
    """Runs a check, which must use the devices and show them no fault."""
    before = [guest.stats() for guest in devices]
    check(server, client)
    for guest, old in zip(devices, before):
        moved = {name: value - old[name]
                 for name, value in guest.stats().items()
                 if value != old[name]}
        if guest.uses_adapter:
            # The target of a WRITE or READ sees nothing of it.
            assert moved["commands"] and "tx_packets" not in moved
            assert guest is server or moved["verbs_sends"]
        else:
            assert moved[f"{link}tx_packets"] and moved[f"{link}rx_packets"]
        assert not list(filter(FAULTS.fullmatch, moved)), moved


def start_capture(guest, file, **properties):
    """Of its netdev, by a filter whose id is "dump"."""
    guest.monitor.execute("object-add", **properties, **{
        "qom-type": "filter-dump", "id": "dump", "netdev": "net0",
        "file": str(file)})
