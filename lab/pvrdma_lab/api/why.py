# SPDX-License-Identifier: GPL-2.0-or-later
"""A lab's failures, each with what its peer knows of it, for people."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

# The longest that a requester can take to give up, with usual settings.
SAME_TIME_MS = 60_000
RNR_STATUS = "RNR retries exceeded"


def is_cause(refusal: Any, failure: Any) -> bool:
    return bool(
        refusal["kind"] == "refusal" and failure["kind"] == "completion"
        and refusal["node"] == failure["peer-node"]
        and refusal["peer-node"] == failure["node"]
        and refusal.get("status") == failure.get("status")
        and refusal.get("qp") == failure.get("peer-qp")
        and abs(refusal["time-ms"] - failure["time-ms"]) < SAME_TIME_MS)


def cause_of(failure: Any, refusals: list[Any]) -> Any:
    """The peer's refusal that is nearest in time, or None."""
    return min((each for each in refusals if is_cause(each, failure)),
               key=lambda each: abs(int(each["time-ms"] - failure["time-ms"])),
               default=None)


def describe(entry: Any) -> list[str]:
    time = datetime.fromtimestamp(entry["time-ms"] / 1000)
    qp = f" QP {entry['qp']:#x}" if "qp" in entry else ""
    node = f"node{entry['node']}{qp}, " if "node" in entry else ""
    times = f" ({entry['count']} times)" * (entry["count"] > 1)
    return [f"{time.time().isoformat('milliseconds')} [{entry['source']}] "
            f"{node}{entry['what']}{times}",
            *([f"  {entry['cause']}"] if "cause" in entry else [])]


@dataclass
class Why:
    """Its fields are those of "why --json", and its str() is the text."""

    failures: list[Any]
    # What was done to the nodes and links.
    events: list[Any]
    # These are as of now.
    waiting: list[Any]
    links: list[str]
    silent: list[str]

    def __post_init__(self) -> None:
        # A device gives an RNR NAK the status that its sender would get if
        # the retries ran out. Most senders try again, and succeed.
        causes = self._causes()
        for each in self.failures:
            if (each["kind"] == "refusal" and each.get("status") == RNR_STATUS
                    and each not in causes.values()):
                del each["status"]
                each["what"] += " for now, with an RNR NAK"

    def _causes(self) -> dict[int, Any]:
        refusals = [each for each in self.failures
                    if each["kind"] == "refusal"]
        return {id(each): cause_of(each, refusals) for each in self.failures}

    def __str__(self) -> str:
        causes = self._causes()
        told = set(map(id, causes.values()))
        lines = []
        for entry in sorted(self.events + self.failures,
                            key=lambda each: int(each["time-ms"])):
            if id(entry) not in told:
                lines += describe(entry)
            if refusal := causes.get(id(entry)):
                lines.append(f"  node{refusal['node']} refused it: "
                             f"{refusal['cause']}")
        lines += [f"[{each['source']}] node{each['node']} QP {each['qp']:#x} "
                  f"waits for {each['waits-for']}" for each in self.waiting]
        if not (self.failures or self.waiting):
            lines.append("No device has seen a failure.")
        return "\n".join([*lines, *(f"Now: {each}" for each in self.links),
                          *self.silent, ""])
