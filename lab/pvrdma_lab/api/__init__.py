# SPDX-License-Identifier: GPL-2.0-or-later
"""The Python API: a client of a lab's supervisor, which is another process."""
