# SPDX-License-Identifier: GPL-2.0-or-later
"""Any number of guests on one switch."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from impaired_switch import ImpairedSwitch
from pvrdma_lab.guest import Guest
from pvrdma_lab.pair import boot

MTU = 9000
SOFT_ROCE = {"device": None}


@contextlib.contextmanager
def boot_cluster(*arguments: dict[str, Any], **common: Any
                 ) -> Iterator[tuple[list[Guest], ImpairedSwitch]]:
    """A guest for each set of arguments, with its network up."""
    with contextlib.ExitStack() as running:
        folder = Path(running.enter_context(
            tempfile.TemporaryDirectory(prefix="pvrdma-")))
        switch = ImpairedSwitch(folder / "switch")
        running.callback(switch.stop)
        guests = running.enter_context(boot(folder, *(
            {"netdev": switch.netdev} | common | these
            for these in arguments)))
        for guest in guests:
            guest.configure("pvrdma" if guest.has_device else "rxe", MTU)
        yield guests, switch
