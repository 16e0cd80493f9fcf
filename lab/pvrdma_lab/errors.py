# SPDX-License-Identifier: GPL-2.0-or-later
"""The lab's one exception."""


class LabError(Exception):
    """A failure whose message is all that the user needs."""
