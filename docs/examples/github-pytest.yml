# SPDX-License-Identifier: GPL-2.0-or-later
# A workflow that runs test_journal.py. Fill in OWNER, and a release's TAG twice.
name: RDMA
on: [push]
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y ibverbs-providers librdmacm-dev
      - uses: OWNER/pvrdma@TAG
        with: {nodes: 0}
      - run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install pytest git+https://github.com/OWNER/pvrdma@TAG
          "$RUNNER_TEMP/venv/bin/pytest" test_journal.py
