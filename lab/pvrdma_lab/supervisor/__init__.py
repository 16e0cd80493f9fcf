# SPDX-License-Identifier: GPL-2.0-or-later
"""The process that owns a running lab. Only "pvrdma-lab supervise" runs it."""
