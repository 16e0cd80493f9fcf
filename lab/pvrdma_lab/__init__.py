# SPDX-License-Identifier: GPL-2.0-or-later
"""Boots guests with the pvrdma device, wires them up and runs commands."""
