# SPDX-License-Identifier: GPL-2.0-or-later
"""The script that starts a user's command in a node."""

import getpass
import os
import re
import shlex
from collections.abc import Mapping, Sequence

from ..errors import LabError
from ..options import AnyPath

# A line of shell, or a program and its arguments.
Command = AnyPath | Sequence[object]
COMMANDS = "/.lab/commands"
ROOT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def as_line(command: Command) -> str:
    if not command:
        raise LabError("the command is empty")
    if isinstance(command, (str, bytes)):
        return os.fsdecode(command)
    return shlex.join(
        os.fsdecode(word) if isinstance(word, (bytes, os.PathLike))
        else str(word)
        for word in ([command] if isinstance(command, os.PathLike)
                     else command))


def add_caller() -> str:
    """Many programs refuse a user who has no name."""
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        name = "user"
    entry = f"{name}:x:{os.getuid()}:{os.getgid()}::/tmp:/bin/sh"
    return (f"grep -q '^[^:]*:[^:]*:{os.getuid()}:' /etc/passwd || "
            f"echo {shlex.quote(entry)} >>/etc/passwd")


def script_for(command: Command, folder: str, variables: Mapping[str, object],
               as_caller: bool, has_root: bool) -> bytes:
    for name in variables:
        if not re.fullmatch(r"[^=]+", name):
            raise LabError(f"'{name}' is no variable's name")
    environment = {"HOME": "/tmp", "TERM": "xterm"} | dict(variables)
    if has_root or "PATH" in environment:
        # First, so that mpirun finds the lab's ssh.
        environment["PATH"] = (f"{COMMANDS}:"
                               f"{environment.get('PATH', ROOT_PATH)}:"
                               "/.lab/busybox")
    user = (os.getuid(), os.getgid()) if as_caller else (0, 0)
    script = "\n".join([
        *([add_caller()] if as_caller else []),
        f"cd {shlex.quote(folder)} || exit 125",
        "shell=/bin/bash; [ -x $shell ] || shell=/bin/sh",
        " ".join(["exec", shlex.join([
            f"{COMMANDS}/lab-agent", "--as", *map(str, user),
            *(f"{name}={value}" for name, value in environment.items()),
            "--"]), "$shell", shlex.join(["-c", as_line(command)])])])
    if "\0" in script:
        raise LabError("a command and its variables cannot hold a null byte")
    return os.fsencode(script)
