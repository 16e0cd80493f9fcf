# SPDX-License-Identifier: GPL-2.0-or-later
"""A node's console, and the failures that only its kernel knows of.

The console's file has a kernel's last words, which dmesg would lose.
"""

import re
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .history import is_since, now_ms

KEPT_LINES = 5000
LINE_BYTES = 1000
# Nodes boot with console_msg_format=syslog. QEMU's own lines have no level.
MESSAGE = re.compile(r"<(\d{1,3})>(?:\[[ \d.]+\] ?)?(.*)")
WARNING_LEVEL = 4
# A guest must not steer the user's terminal.
CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")
# The first line of an oops, if it has such a one; and then where it was.
BUG = re.compile(r"BUG: |kernel BUG at ")
OOPS = re.compile(r".*: [0-9a-f]{4} \[#\d+\]")
PLACE = re.compile(r"RIP: \w+:(.*)")
INTERRUPTED = (
    "a signal interrupted the driver's wait for the device, which had carried "
    "the command out: block signals around verbs that create, change or query "
    "objects")
# The first that matches gives the kind, the what and the cause.
FAILURES = [
    (r"Kernel panic - not syncing: (sysrq triggered crash)", "stop",
     "its kernel panicked", r"\1"),
    (r"Kernel panic - not syncing: (.*)", "oops", "its kernel panicked",
     r"\1"),
    (r".*[Oo]ut of memory.*: Killed process (\d+) \((.*?)\).*", "oom",
     r"out of memory: the kernel killed \2", r"\g<0>"),
    (r".*completion timeout or interrupted", "driver",
     "a verb failed with ETIMEDOUT", INTERRUPTED),
    (r"(?:vmw_pvrdma [\da-f:.]+|infiniband \w+|rdma_rxe): (.*)", "driver",
     "the driver refused or failed", r"\1"),
    (r"(?:watchdog: )?BUG: (?:soft lockup|scheduling|sleeping|KASAN).*|"
     r"WARNING: .*|INFO: task .* blocked for .*", "warning",
     "its kernel warned", r"\g<0>")]


class Console:
    def __init__(self, log: Path, note: Callable[[Any], Any]) -> None:
        self.file = log.open("a+b")
        self.file.seek(0)
        self.note = note
        self.lock = threading.Lock()
        self.unread = b""
        self.lines: deque[tuple[int, str]] = deque(maxlen=KEPT_LINES)
        self.bug = ""
        self.oops: Any = None

    def read(self) -> None:
        """Each line gets the time at which it is read."""
        with self.lock:
            *lines, rest = (self.unread + self.file.read()).split(b"\n")
            self.unread = rest[:LINE_BYTES]
            for line in lines:
                self.take(CONTROLS.sub("", line[:LINE_BYTES].decode(
                    errors="replace")))

    def take(self, line: str) -> None:
        self.lines.append((now_ms(), re.sub(r"^<\d+>", "", line)))
        found = MESSAGE.search(line)
        if not found or int(found[1]) % 8 > WARNING_LEVEL:
            return
        message = found[2]
        for pattern, kind, what, cause in FAILURES:
            if failure := re.fullmatch(pattern, message):
                self.add(kind, failure.expand(what), failure.expand(cause))
                return
        if BUG.match(message):
            self.bug = message
        elif OOPS.match(message):
            self.oops = self.add("oops", "its kernel oopsed",
                                 self.bug or message)
            self.bug = ""
        elif self.oops and (place := PLACE.match(message)):
            self.oops["cause"] += f", in {place[1]}"
            self.oops = None

    def add(self, kind: str, what: str, cause: str) -> Any:
        return self.note({"source": "kernel", "kind": kind, "what": what,
                          "cause": cause})

    def text(self, since: float) -> str:
        self.read()
        with self.lock:
            return "".join(f"{line}\n" for time_ms, line in self.lines
                           if is_since(time_ms, since))
