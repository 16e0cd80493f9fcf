# SPDX-License-Identifier: GPL-2.0-or-later
"""One node of a lab, through its boots, crashes and migrations."""

import contextlib
import os
import shlex
import threading
import time
from pathlib import Path
from typing import Any

from .console import Console
from .failures import Failures
from .history import History
from .plan import Plan
from .. import saved_boots
from ..errors import LabError, NoAnswer
from ..files import QEMU
from ..guest import SLOTS, Guest, mac_address, network_arguments
from ..migration import migrate, restore
from ..processes import end
from ..server import Server
from ..streams import Streams

ANSWER_SECONDS = 5
COMMAND_SECONDS = 60
FOLLOW_SECONDS = 0.1
# TCG does not see what virtiofsd or the server writes to RAM, and would run a
# page's earlier code. It does see the kernel clear each page for reuse.
# With several emulated processors, Linux would give up the TSC, which they
# share, and read the time from a device.
KERNEL_ARGUMENTS = ("oops=panic init_on_alloc=1 tsc=reliable "
                    "console_msg_format=syslog")


def set_up(guest: Guest, commands: list[str], stdin: str = "") -> None:
    """If the kernel has failed, only the console tells why."""
    try:
        guest.run(" && ".join(commands), stdin=stdin.encode())
    except LabError as error:
        console = guest.log.read_text(errors="replace")
        raise LabError(f"node {guest.number} did not start: {error}\n"
                       f"{console}".strip()) from None


class Node:
    """Its guest's first shell is the lab's, and the second has the users'."""

    def __init__(self, number: int, plan: Plan, server: Server,
                 history: History) -> None:
        self.number, self.plan, self.server = number, plan, server
        self.options, self.history = plan.options, history
        self.has_device = number not in self.options.soft_roce
        self.is_served = self.has_device and bool(plan.qemu)
        indices = self.indices(None)
        self.macs = [mac_address(number, index) for index in indices]
        # As its monitor, or else the server, knows them.
        self.devices = [f"node{number}" + "b" * index if self.is_served
                        else f"rdma{index}"
                        for index in indices if self.has_device]
        # Held through each change of its QEMU.
        self.lock = threading.RLock()
        self.guest: Guest | None = None
        self.streams: Streams | None = None
        self.is_ending = False
        # The guest whose QEMU the lab itself has killed.
        self.killed: Guest | None = None
        # The indices of the devices whose cables are out.
        self.pulled: frozenset[int] = frozenset()
        self.console = Console(server.folder / f"guest{number}.log", self.note)
        self.failures = Failures(self.note)
        self.counters_at_reset: dict[str, dict[str, int]] = {}
        self.netdevs = [f"net-{self.devices[index]}" if self.is_served
                        else f"net{index}" for index in indices]
        self.network = [argument for index in indices
                        for argument in self.plug_in(index)]

    def indices(self, device: int | None) -> list[int]:
        return [*range(self.options.devices)] if device is None else [device]

    def label(self, device: int | None) -> str:
        return f"node{self.number}" + (f" (device {device})" if (
            device is not None and self.options.devices > 1) else "")

    def note(self, failure: Any) -> Any:
        return self.history.add(failure | {"node": self.number})

    def note_event(self, what: str) -> None:
        self.history.add_event(what, node=self.number)

    def plug_in(self, index: int) -> list[str]:
        """Returns QEMU's arguments, with paths from the lab's folder."""
        if not self.is_served:
            return network_arguments(
                self.number, self.server.netdev,
                self.plan.device(Path(), index) if self.has_device else None,
                index=index)
        self.server.add(self.devices[index], self.macs[index],
                        mtu=self.options.mtu, addr=f"{SLOTS[index]}.1",
                        **self.plan.device_properties(Path(), index))
        return self.server.qemu_arguments(self.devices[index])

    def check_wanted(self) -> None:
        if self.is_ending:
            raise LabError("the lab is going down")

    def launch(self, *more: str) -> Guest:
        self.check_wanted()
        self.guest = guest = Guest(
            self.number, self.server.folder, self.network,
            options=self.plan.qemu_arguments, shells=2,
            shares=self.plan.shares(),
            program=self.plan.qemu or QEMU, files=self.plan.files,
            kernel_arguments=f"{KERNEL_ARGUMENTS} "
                             f"lab_provider={self.options.provider}",
            first_options=more)
        self.check_wanted()
        return guest

    def saved_boot(self) -> Path | None:
        plan, options = self.plan, self.options
        # Rules must count from the boot, and a stock QEMU cannot save.
        if (options.cold or options.qemu or "faults" in options.properties
                or options.nodes > saved_boots.KEPT):
            return None
        code = Path(__file__).parent
        return saved_boots.file_for(
            [QEMU, *plan.files.glob("*.cpio"), code / "node.py",
             code / "plan.py", *sorted(code.parent.glob("*.py"))],
            self.number, self.network, plan.qemu_arguments,
            list(plan.shares()), options.mtu, options.provider)

    def resume_from(self, file: Path) -> Guest | None:
        guest = self.launch("-incoming", "defer")
        try:
            restore(guest, file)
        except (LabError, OSError):
            guest.stop()
            return None
        with contextlib.suppress(OSError):
            os.utime(file)
        return guest

    def boot(self) -> Guest:
        """All that does not depend on the time or on the host's files."""
        guest, plan, options = self.launch(), self.plan, self.options
        guest.wait_for_boot()
        set_up(guest, [
            f"LAB_DEVICES={options.devices} lab-network "
            f"{'pvrdma' if self.has_device else 'rxe'} {self.number} "
            f"{options.mtu}",
            f"echo node{self.number} >/etc/hostname",
            f"hostname node{self.number}", "chmod 666 /dev/infiniband/*",
            *["modprobe virtiofs"] * bool(plan.shares()),
            *["modprobe overlay"] * bool(plan.root),
            *["lab-alternatives"] * bool(options.packages)])
        return guest

    def join(self, guest: Guest) -> None:
        plan = self.plan
        folder = shlex.quote(plan.working_folder())
        hosts = "".join(f"192.0.2.{number} node{number}\n"
                        for number in range(1, self.options.nodes + 1))
        set_up(guest, [
            f"date -s @{time.time() + 0.5:.0f}", "cat >>/etc/hosts",
            *["lab-root"] * bool(plan.root),
            f"/.lab/busybox/mkdir -p {folder}",
            *[f"/.lab/busybox/mount -t virtiofs work {folder}"
              ] * bool(plan.share),
            "lab-agent --listen",
            # From now on an oops is the user's to look into.
            "echo 0 >/proc/sys/kernel/panic_on_oops",
            # The console is the kernel's log, with all but debug messages.
            "echo 7 >/proc/sys/kernel/printk"], hosts)

    def hold_at_shutdown(self, guest: Guest) -> None:
        """So that follow() can still ask its devices after a panic."""
        guest.monitor.execute("set-action", shutdown="pause")

    def start(self) -> None:
        with self.lock:
            self.counters_at_reset = {}
            file = self.saved_boot()
            guest = self.resume_from(file) if file and file.exists() else None
            if not guest:
                guest = self.boot()
                if file:
                    saved_boots.keep(guest, file)
            self.join(guest)
            self.hold_at_shutdown(guest)
            if not self.is_served:
                self.failures.forget()
            self.streams = Streams(guest.shells[1])
            threading.Thread(target=self.follow, args=[guest],
                             daemon=True).start()

    def follow(self, guest: Guest) -> None:
        """Reads its console, and acts if it ends by itself."""
        while True:
            time.sleep(FOLLOW_SECONDS)
            self.console.read()
            with self.lock:
                if (self.guest is not guest or self.killed is guest
                        or not self.streams or self.is_ending):
                    return
                status = guest.process.poll()
                reasons = [each["data"]["reason"]
                           for each in guest.monitor.read_events()
                           if each["event"] == "SHUTDOWN"]
                if reasons or status is not None:
                    self.after_own_end(reasons[:1], status)
                    return

    def after_own_end(self, reasons: list[str], status: int | None) -> None:
        self.read_failures()
        self.release()
        if reasons == ["guest-reset"]:
            self.note_event("it has reset itself, and starts afresh")
            with contextlib.suppress(LabError, OSError):
                self.start()
        elif reasons:
            self.note_event(f"it has shut down ({reasons[0]})")
        else:
            self.note({"source": "lab", "kind": "stop", "what": (
                f"its QEMU was killed by signal {-status}"
                if status and status < 0 else
                f"its QEMU exited with {status}")})

    def release(self) -> None:
        with self.lock:
            self.streams = None
            self.pulled = frozenset()
            if self.guest:
                self.guest.stop()

    def kill(self) -> None:
        """Without the lock, whose holder may be waiting for this QEMU."""
        self.read_failures()
        if guest := self.guest:
            self.killed = guest
            guest.process.kill()

    def crash(self) -> None:
        self.kill()
        self.note_event("it was crashed")
        self.release()

    def reboot(self) -> None:
        if self.streams:
            self.kill()
        self.note_event("it was rebooted")
        with self.lock:
            self.kill()
            self.release()
            self.start()

    def stop(self) -> None:
        self.is_ending = True
        if self.guest:
            end(self.guest.process)
        # A start that is under way may yet leave a QEMU, and its log.
        with self.lock:
            if self.guest:
                self.guest.stop()

    def state(self) -> str:
        if not self.lock.acquire(timeout=0.2):
            return "running" if self.streams else "booting"
        try:
            guest = self.guest
            if not guest or not self.streams:
                return "stopped"
        finally:
            self.lock.release()
        try:
            status = guest.monitor.ask("query-status", {}, ANSWER_SECONDS)
            return ("running" if status["running"] else
                    "stopped" if status["status"] == "shutdown" else "paused")
        except NoAnswer:
            return "frozen"
        except (LabError, OSError):
            return "stopped"

    def running_guest(self, may_be_paused: bool = True) -> Guest:
        """Waits for a reboot or migration that is under way."""
        if not self.lock.acquire(timeout=COMMAND_SECONDS):
            raise LabError(f"node {self.number} is still busy booting or "
                           "migrating")
        self.lock.release()
        state = self.state()
        assert self.guest
        if state == "frozen":
            raise LabError(f"node {self.number} is frozen: its QEMU does not "
                           "answer")
        if state == "stopped":
            raise LabError(f"node {self.number} has stopped; see "
                           f"{self.guest.log}")
        if state == "paused" and not may_be_paused:
            raise LabError(f"node {self.number} is paused: resume it first")
        return self.guest

    def qmp(self, command: str, arguments: dict[str, Any]) -> Any:
        """The server answers for a stock QEMU's devices."""
        subject = arguments.get("property", arguments.get("command-line"))
        is_for_device = "rdma" in command or subject in ("stats", "info rdma")
        if not (self.is_served and is_for_device):
            return self.running_guest().monitor.execute(command, **arguments)
        if command == "rdma-clear-faults" and "id" not in arguments:
            raise LabError("the server has all nodes' devices: give an id, "
                           f"such as {self.devices[0]}")
        answer = self.server.monitor.execute(command, **arguments)
        if command.startswith("query-rdma"):
            return [each for each in answer if each["id"] in self.devices]
        return answer

    def set_cable(self, device: int | None, up: bool) -> None:
        """The guest sees its carrier go, and its port with it."""
        for index in self.indices(device):
            self.qmp("set_link", {"name": self.netdevs[index], "up": up})
            self.pulled = (self.pulled - {index} if up
                           else self.pulled | {index})

    def query_devices(self, qps: bool) -> Any:
        """It takes no lock, so that it also works while the node is ending."""
        if self.is_served:
            return self.qmp("query-rdma", {"qps": qps})
        assert self.guest
        return self.guest.monitor.ask("query-rdma", {"qps": qps},
                                      ANSWER_SECONDS)

    def read_failures(self, qps: bool = False) -> list[Any]:
        """Brings the history up to date. Returns the devices that answer."""
        self.console.read()
        with contextlib.suppress(LabError, OSError, ValueError):
            if self.streams and self.has_device:
                return list(self.failures.read_devices(
                    lambda: self.query_devices(qps)))
            if self.streams:
                self.failures.read_soft_roce(
                    lambda command: self.output(command, ANSWER_SECONDS))
        return []

    def counters(self, reset: bool) -> dict[str, dict[str, int]]:
        totals = {name: self.qmp("qom-get", {"path": name,
                                             "property": "stats"})
                  for name in self.devices}
        if reset:
            self.counters_at_reset = totals
        return {device: {
            name: value - (0 if name.startswith("live_") else
                           self.counters_at_reset.get(device, {}).get(name, 0))
            for name, value in values.items()}
            for device, values in totals.items()}

    def output(self, command: str, seconds: float) -> str:
        """Empty if the node cannot run it now."""
        with contextlib.suppress(LabError, OSError):
            if (streams := self.streams) and self.state() == "running":
                return streams.run(command, seconds).output
        return ""

    def migrate(self) -> int:
        if self.is_served:
            raise LabError("a stock QEMU would lose the device in a "
                           "migration: leave --qemu out")
        with self.lock:
            guest = self.running_guest()
            try:
                if obstacles := self.output("lab-agent --before-migration",
                                            COMMAND_SECONDS):
                    raise LabError(obstacles.strip())
                counted = self.counters(reset=False)
                self.read_failures()
                downtime = migrate(guest)
            except (LabError, OSError) as error:
                raise LabError(f"node {self.number} has not moved: {error}; "
                               f"see {guest.log}") from None
            if self.has_device:
                self.failures.forget()
            self.hold_at_shutdown(guest)
            self.note_event(f"it was migrated, and stood still for {downtime} "
                            "ms")
            # The new QEMU counts from zero.
            self.counters_at_reset = {
                device: {name: -value for name, value in values.items()}
                for device, values in counted.items()}
        return downtime
