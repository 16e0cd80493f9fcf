#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
# A test for CI: it needs a running lab of two nodes.
exec pvrdma-lab pair --port 7174 --timeout 120 \
    1 'rping -s -C 100 -V -p 7174' \
    2 'rping -c -C 100 -V -p 7174 -a node1'
