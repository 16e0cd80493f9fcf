# SPDX-License-Identifier: GPL-2.0-or-later
# Shows each test's verdict, and a failing one's messages. Fails unless every
# planned test passed.
/^1\.\./ { planned = substr($1, 4) }
/^# / { last_message = $0 }
/^ok / { passed++; last_message = ""; print; fflush() }
/^(not ok|Bail out)/ { print }
END {
    if (passed != planned) print last_message
    # With -p, GLib gives the plan last, so a run that aborts has none.
    printf "%d passed, %d failed\n", passed, planned == "" ? 1 : planned - passed
    exit !planned || passed != planned
}
