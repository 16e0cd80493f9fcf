# SPDX-License-Identifier: GPL-2.0-or-later
"""The pvrdma-lab command."""

import os
import signal
import sys

from . import commands
from ..errors import LabError
from .lifetime import END_SIGNALS, unwind
from .parser import parse_arguments

# As with env and docker, so that a script can tell it from a command's own.
OWN_FAILURE = 125


def main() -> int:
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
        passes_a_status_on = (commands.up, commands.run, commands.shell)
        return OWN_FAILURE if arguments.action in passes_a_status_on else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
