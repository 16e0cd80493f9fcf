# SPDX-License-Identifier: GPL-2.0-or-later
"""The nodes' latest failures, each with what its peer knows of it."""

from typing import Any

from .control import ask
from ..errors import LabError

# The longest that a requester can take to give up, with usual settings.
SAME_TIME_MS = 60_000
# Only the guest's kernel knows of this failure.
INTERRUPTED = {
    "kind": "driver", "what": "a verb failed with ETIMEDOUT",
    "cause": "a signal interrupted the driver's wait for the device, which "
             "had carried the command out: block signals around verbs that "
             "create, change or query objects"}


def collect(name: str) -> Any:
    """As "why --json" prints it."""
    devices, silent = [], []
    for node in ask(name, "status")["nodes"]:
        try:
            devices += [device | {"node": node["node"]} for device in ask(
                name, "qmp", node=node["node"], command="query-rdma",
                arguments={})]
        except LabError as error:
            silent.append(str(error))
    owners = {gid["address"]: device["node"] for device in devices
              for gid in device["gids"]}
    failures = sorted((
        failure | {"node": device["node"],
                   "peer-node": owners.get(failure.get("peer"))}
        for device in devices for failure in device["failures"]),
        key=lambda failure: int(failure["time-ms"]))
    failures += [INTERRUPTED | {"node": node, "count": count} for node, count
                 in enumerate(ask(name, "interrupted_verbs"), 1) if count]
    waiting = [{"node": device["node"], "qp": qp["number"],
                "waits-for": qp["waits-for"]}
               for device in devices for qp in device["qps"]
               if "waits-for" in qp]
    return {"failures": failures, "waiting": waiting, "silent": silent}


def is_cause(refusal: Any, failure: Any) -> bool:
    return bool(
        refusal["kind"] == "refusal" and failure["kind"] == "completion"
        and refusal["node"] == failure["peer-node"]
        and refusal["peer-node"] == failure["node"]
        and refusal.get("status") == failure.get("status")
        and refusal.get("qp") == failure.get("peer-qp")
        and abs(refusal["time-ms"] - failure["time-ms"]) < SAME_TIME_MS)


def cause_of(failure: Any, failures: list[Any]) -> Any:
    """The peer's refusal that is nearest in time, or None."""
    refusals = sorted(
        (each for each in failures if is_cause(each, failure)),
        key=lambda each: abs(int(each["time-ms"] - failure["time-ms"])))
    return refusals[0] if refusals else None


def describe(failure: Any) -> list[str]:
    qp = f" QP {failure['qp']:#x}" if "qp" in failure else ""
    times = f" ({failure['count']} times)" * (failure["count"] > 1)
    return [f"node{failure['node']}{qp}, {failure['what']}{times}",
            *([f"  {failure['cause']}"] if "cause" in failure else [])]


def as_text(found: Any) -> str:
    failures = found["failures"]
    causes = [cause_of(failure, failures) for failure in failures]
    lines = []
    for failure, refusal in zip(failures, causes):
        if failure not in causes:
            lines += describe(failure)
        if refusal:
            lines.append(f"  node{refusal['node']} refused it: "
                         f"{refusal['cause']}")
    lines += [f"node{each['node']} QP {each['qp']:#x} waits for "
              f"{each['waits-for']}" for each in found["waiting"]]
    return "\n".join([*(lines or ["No device has seen a failure."]),
                      *found["silent"], ""])
