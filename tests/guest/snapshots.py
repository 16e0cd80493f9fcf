# SPDX-License-Identifier: GPL-2.0-or-later
"""savevm and loadvm, in guests that have no disk."""

from programs import eventually


def add_snapshot_disk(guest, path):
    """The file must exist."""
    execute = guest.monitor.execute
    execute("blockdev-add", driver="file", filename=str(path),
            **{"node-name": "file"})
    execute("blockdev-create", options={"driver": "qcow2", "file": "file",
                                        "size": 1 << 20}, **{"job-id": "make"})
    eventually(lambda: execute("query-jobs")[0]["status"] == "concluded")
    execute("blockdev-add", driver="qcow2", file="file",
            **{"node-name": "snapshots"})


def snapshot(guest, command):
    assert guest.monitor.execute(
        "human-monitor-command", **{"command-line": f"{command} one"}) == ""
