# SPDX-License-Identifier: GPL-2.0-or-later
"""The lab's exceptions."""


class LabError(Exception):
    """A failure whose message is all that the user needs."""


class NoAnswer(LabError, TimeoutError):
    """A monitor is silent, though it may answer later."""
