# SPDX-License-Identifier: GPL-2.0-or-later
"""The released QEMU, which later ones must work with."""

import functools

from pvrdma_lab.files import cached_folder


@functools.cache
def released_qemu():
    return (cached_folder("scripts/build-release.sh")
            / "build/bin/qemu-system-x86_64")
