# SPDX-License-Identifier: GPL-2.0-or-later
"""Starting and ending a lab's supervisor, so that nothing is left behind.

The supervisor holds a lock in the lab's folder for as long as it lives.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path

from . import why
from .control import ask, check_owner, lab_folder, read_line, send_line
from ..errors import LabError
from .plan import Plan
from .supervisor import Supervisor

END_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def lock(folder: Path, wait: bool) -> int:
    check_owner(folder)
    held = os.open(folder / "lock", os.O_RDONLY | os.O_CREAT)
    fcntl.flock(held, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    return held


def claim(name: str) -> int:
    folder = lab_folder(name)
    folder.mkdir(0o700, exist_ok=True)
    try:
        held = lock(folder, wait=False)
    except BlockingIOError:
        raise LabError(f"the lab '{name}' is up already: end it with "
                       "'pvrdma-lab down', or choose another --name") from None
    # From a supervisor that was killed.
    for leftover in set(folder.iterdir()) - {folder / "lock"}:
        shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
    return held


def end_unless_kept(starter: socket.socket) -> None:
    with contextlib.suppress(ConnectionError):
        if starter.recv(1):
            return
    os.kill(os.getpid(), signal.SIGTERM)


def unwind(*_: object) -> None:
    """Only once, so that a second signal cannot cut the clean-up short."""
    for each in END_SIGNALS:
        signal.signal(each, lambda *_: None)
    raise KeyboardInterrupt


def supervise(plan: Plan, folder: Path, starter: socket.socket) -> None:
    try:
        os.setsid()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nowhere, stream)
        threading.Thread(target=end_unless_kept, args=[starter],
                         daemon=True).start()
        with Supervisor.started(plan, folder) as supervisor:
            send_line(starter, warnings=supervisor.server.warnings)
            supervisor.serve()
    except LabError as error:
        send_line(starter, error=str(error))
    except Exception:
        send_line(starter, error=traceback.format_exc())
    finally:
        shutil.rmtree(folder)


def up(name: str, plan: Plan, command: list[str]) -> int:
    """With a command, the lab lasts as long as that, and gets its status."""
    plan.fetch()
    for warning in plan.warnings():
        print(f"pvrdma-lab: {warning}", file=sys.stderr)
    held = claim(name)
    ours, theirs = socket.socketpair()
    if not (pid := os.fork()):
        try:
            ours.close()
            supervise(plan, lab_folder(name), theirs)
        finally:
            os._exit(0)
    os.close(held)
    theirs.close()
    kept = False
    try:
        started = read_line(ours)
        if "error" in started:
            raise LabError(started["error"])
        for warning in started["warnings"]:
            print(warning, file=sys.stderr)
        if command:
            if status := run_on_host(command, name):
                explain(name, plan)
            return status
        kept = bool(ours.send(b"keep"))
        return 0
    finally:
        ours.close()
        if not kept:
            os.waitpid(pid, 0)


def run_on_host(command: list[str], name: str) -> int:
    try:
        status = subprocess.call(command,
                                 env=os.environ | {"PVRDMA_LAB": name})
    except OSError as error:
        raise LabError(f"cannot run {command[0]}: {error.strerror}") from None
    return status if status >= 0 else 128 - status


def explain(name: str, plan: Plan) -> None:
    """After a command's failure, and before the lab takes the evidence."""
    logs = plan.logs or Path(tempfile.mkdtemp(prefix="pvrdma-logs-"))
    with contextlib.suppress(LabError, OSError):
        causes = why.as_text(why.collect(name))
        print(causes, end="", file=sys.stderr)
        (logs / "why.txt").write_text(causes)
    for log in () if plan.logs else lab_folder(name).glob("*.log"):
        shutil.copy(log, logs)
    print(f"pvrdma-lab: the command failed; the logs are in {logs}",
          file=sys.stderr)


def down(name: str) -> None:
    """Succeeds if the lab is not up, as a script's clean-up needs."""
    folder = lab_folder(name)
    with contextlib.suppress(LabError, ConnectionError):
        ask(name, "down")
    with contextlib.suppress(FileNotFoundError):
        lock(folder, wait=True)
        shutil.rmtree(folder)
