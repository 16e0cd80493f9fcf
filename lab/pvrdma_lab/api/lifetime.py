# SPDX-License-Identifier: GPL-2.0-or-later
"""Starting a lab's supervisor, and ending it.

The supervisor ends when its starter's socket closes, unless it was told to
stay. So the lab ends with its starter, however that ends.
"""

import contextlib
import dataclasses
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlparse

from ..control import PROTOCOL, Control, read_line, result_of, send_line
from ..errors import LabError
from ..files import TOP
from ..options import Options


def installed_from() -> list[Path]:
    """The checkout that pip took this package from, if make has run there."""
    for record in Path(__file__).parents[2].glob(
            "pvrdma_lab-*.dist-info/direct_url.json"):
        source = urlparse(json.loads(record.read_text())["url"])
        if source.scheme == "file":
            return [Path(unquote(source.path), "build/bin/pvrdma-lab")]
    return []


def find_command() -> Path:
    """The supervisor runs from there, beside its QEMU and its guest."""
    # A bundle has the second of these, and pip's copy neither.
    beside = [TOP / "lab/pvrdma-lab", TOP / "bin/pvrdma-lab"]
    on_path = shutil.which("pvrdma-lab")
    for each in [*(beside if (TOP / "lab/pvrdma_lab").is_dir() else []),
                 *([Path(on_path)] if on_path else []), *installed_from()]:
        if each.exists():
            return each
    raise LabError("pvrdma-lab is not on PATH: add the bundle's bin or a "
                   "checkout's build/bin to PATH, or install the programs")


class Starter:
    def __init__(self, control: Control, options: Options) -> None:
        """Returns once the lab is up."""
        command = find_command()
        self.connection, theirs = socket.socketpair()
        with theirs:
            send_line(self.connection, protocol=PROTOCOL,
                      options=dataclasses.asdict(options))
            self.process = subprocess.Popen(
                [command, "supervise", f"--name={control.name}",
                 str(theirs.fileno())], pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        try:
            try:
                answer = read_line(self.connection)
            except LabError:
                raise LabError(f"{command} ended before the lab was up: see "
                               "that it is of this package's release"
                               ) from None
            result_of(answer)
        except BaseException:
            self.end()
            raise

    def keep(self) -> None:
        with self.connection:
            self.connection.sendall(b"keep")

    def end(self) -> None:
        # A forked child may hold the socket too, so closing is not enough.
        with self.connection:
            self.connection.shutdown(socket.SHUT_RDWR)
        self.process.wait()


def down(control: Control) -> None:
    """Succeeds if the lab is not up, as a script's clean-up needs."""
    with contextlib.suppress(LabError, ConnectionError):
        control.ask("down")
    with contextlib.suppress(FileNotFoundError):
        held = control.lock(wait=True)
        try:
            shutil.rmtree(control.folder)
        finally:
            os.close(held)
