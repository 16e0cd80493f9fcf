# SPDX-License-Identifier: GPL-2.0-or-later
"""An RDMA cluster of small VMs, for tests. docs/python.md is the manual."""

from .api.capture import Capture
from .api.lab import Lab
from .api.node import Node
from .api.pair import Pair
from .api.process import Process
from .api.rules import Rules
from .api.why import Why
from .errors import LabError

__all__ = ["Capture", "Lab", "LabError", "Node", "Pair", "Process", "Rules",
           "Why"]
