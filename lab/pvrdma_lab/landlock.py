# SPDX-License-Identifier: GPL-2.0-or-later
"""Landlock, which keeps a process to some folders and needs no privilege."""

import contextlib
import os
import struct
from collections.abc import Callable, Iterator, Mapping
from ctypes import c_long
from pathlib import Path

from .processes import PRCTL, SYSCALL, checked

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION = PATH_BENEATH = 1
PR_SET_NO_NEW_PRIVS = 38
SCOPE_SIGNAL = 1 << 1

EXECUTE, READ_FILE, READ_DIR = 1 << 0, 1 << 2, 1 << 3
MAKE_DEVICES, TRUNCATE = 1 << 6 | 1 << 11, 1 << 14
ALL = 2 * TRUNCATE - 1
READ = READ_FILE | READ_DIR
READ_WRITE = ALL & ~(EXECUTE | MAKE_DEVICES)


def version() -> int:
    return int(SYSCALL(CREATE_RULESET, None, c_long(0), ASK_VERSION))


def is_usable() -> bool:
    """The first version lets no file move from one folder to another."""
    return version() >= 2


@contextlib.contextmanager
def ruleset(folders: Mapping[Path, int]) -> Iterator[Callable[[], None]]:
    """Gives a function that leaves its caller only these rights."""
    known = ALL if version() >= 3 else ALL & ~TRUNCATE
    handled = struct.pack("QQQ", known, 0, SCOPE_SIGNAL * (version() >= 6))
    rules = checked(SYSCALL(CREATE_RULESET, handled, c_long(len(handled)), 0))

    def enter() -> None:
        checked(PRCTL(PR_SET_NO_NEW_PRIVS, *map(c_long, (1, 0, 0, 0))))
        checked(SYSCALL(RESTRICT_SELF, rules, 0))

    with contextlib.ExitStack() as opened:
        opened.callback(os.close, rules)
        for path, rights in folders.items():
            folder = os.open(path, os.O_PATH)
            opened.callback(os.close, folder)
            checked(SYSCALL(ADD_RULE, rules, PATH_BENEATH,
                            struct.pack("=Qi", rights & known, folder), 0))
        yield enter
