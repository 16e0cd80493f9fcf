# SPDX-License-Identifier: GPL-2.0-or-later
"""The supervisor's start and end, so that nothing is left behind."""

import contextlib
import os
import shutil
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import NoReturn

from .plan import Plan
from .requests import Supervisor
from ..control import Control, check_protocol, read_line, send_line
from ..errors import LabError
from ..options import Options


@contextlib.contextmanager
def claimed(control: Control) -> Iterator[None]:
    folder = control.folder
    folder.mkdir(0o700, exist_ok=True)
    try:
        control.lock(wait=False)
    except BlockingIOError:
        raise LabError(f"the lab '{control.name}' is up already: end it with "
                       "'pvrdma-lab down', or choose another --name") from None
    try:
        # From a supervisor that was killed.
        for leftover in set(folder.iterdir()) - {folder / "lock"}:
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        yield
    finally:
        shutil.rmtree(folder)


def end_unless_kept(starter: socket.socket) -> None:
    with contextlib.suppress(ConnectionError):
        if starter.recv(1):
            return
    os.kill(os.getpid(), signal.SIGTERM)


def run(control: Control, starter: socket.socket) -> None:
    # Python runs no handler for a signal that comes just before a wait, or
    # that another thread takes, until that wait ends.
    signalled, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeup)
    request = read_line(starter)
    check_protocol(request["protocol"])
    threading.Thread(target=end_unless_kept, args=[starter],
                     daemon=True).start()
    # Still in the starter's session, so that Ctrl-C ends the downloads.
    plan = Plan(Options(**request["options"]))
    os.setsid()
    with claimed(control), Supervisor.started(plan, control.folder) as lab:
        for warning in lab.server.warnings:
            print(warning, file=sys.stderr)
        # Whoever reads the starter's errors would wait for this process too.
        os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
        send_line(starter, result=None)
        lab.serve(until=signalled)


def supervise(control: Control, starter: socket.socket) -> NoReturn:
    try:
        run(control, starter)
    except (LabError, OSError) as error:
        send_line(starter, error=str(error))
    except Exception:
        send_line(starter, error=traceback.format_exc())
    finally:
        # Python would wait for the threads of requests that are stuck.
        os._exit(0)
