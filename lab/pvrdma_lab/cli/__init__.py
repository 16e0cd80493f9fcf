# SPDX-License-Identifier: GPL-2.0-or-later
"""The pvrdma-lab command. Nothing else in the package imports it."""
