# SPDX-License-Identifier: GPL-2.0-or-later
"""The pvrdma-lab command. The library in the folder above never imports it."""
