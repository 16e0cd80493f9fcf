# SPDX-License-Identifier: GPL-2.0-or-later
"""The library under pvrdma-lab and the tests: guests, links and commands."""
