#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
# A test for CI: it needs a running lab of two nodes.
set -e
pvrdma-lab run --timeout 120 1 rping -s -C 100 -V -p 7174 &
pvrdma-lab run 1 lab-await-listener 7174
pvrdma-lab run --timeout 120 2 rping -c -C 100 -V -p 7174 -a node1
wait $!
