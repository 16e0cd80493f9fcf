# SPDX-License-Identifier: GPL-2.0-or-later
"""The pvrdma-lab command."""

import argparse
import signal
import sys

from . import demo
from .channel import LabError
from .guest import image


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="pvrdma-lab", description="Guests with the pvrdma device.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser(
        "demo", help="boot two guests and show RDMA between them"
    ).set_defaults(action=demo.run)
    commands.add_parser(
        "image", help="build the guest image and print its folder"
    ).set_defaults(action=lambda: print(image()))
    arguments = parser.parse_args()

    # Unwind, so that the guests are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        arguments.action()
    except LabError as error:
        print(f"pvrdma-lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
