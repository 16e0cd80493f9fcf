# SPDX-License-Identifier: GPL-2.0-or-later
"""The pvrdma-lab command."""

import os
import signal
import sys

from . import commands
from .parser import parse_arguments
from .session import END_SIGNALS
from ..api.process import OWN_FAILURE
from ..errors import LabError


def unwind(*_: object) -> None:
    """Only once, so that a second signal cannot cut the clean-up short."""
    for each in END_SIGNALS:
        signal.signal(each, lambda *_: None)
    raise KeyboardInterrupt


def fill_standard_streams() -> None:
    """If one is closed, a socket would take its number."""
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)


def main() -> int:
    fill_standard_streams()
    arguments = parse_arguments()
    for each in END_SIGNALS:
        # nohup's choice, and a shell's for its background jobs, stand.
        if signal.getsignal(each) != signal.SIG_IGN or each == signal.SIGTERM:
            signal.signal(each, unwind)
    try:
        return int(arguments.action(arguments) or 0)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (LabError, OSError) as error:
        print(f"pvrdma-lab: {error}", file=sys.stderr)
        passes_a_status_on = (commands.up, commands.run, commands.shell,
                              commands.pair)
        return OWN_FAILURE if arguments.action in passes_a_status_on else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
