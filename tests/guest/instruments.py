# SPDX-License-Identifier: GPL-2.0-or-later
"""Where the programs of an instrumented build leave what they find."""

import os
import re

from nested import REPORTS

LOG = f"log_path={REPORTS}/finding"
SETTINGS = {
    "sanitized": {"ASAN_OPTIONS": f"{LOG}:verify_asan_link_order=0",
                  "UBSAN_OPTIONS": f"{LOG}:print_stacktrace=1",
                  "LSAN_OPTIONS": "exitcode=0"},
    "threads": {"TSAN_OPTIONS": f"{LOG}:exitcode=0"},
    "coverage": {"GCOV_PREFIX": str(REPORTS)},
}
FLAVOUR = os.environ.get("FLAVOUR", "")
OUR_CODE = re.compile(r"hw/rdma/|hw/net/pvrdma/|contrib/|tests/")


def turn_on():
    REPORTS.mkdir(parents=True, exist_ok=True)
    take_findings()
    os.environ.update(SETTINGS.get(FLAVOUR, {}))


def findings_in(log):
    """QEMU has leaks of its own, and TSan cannot see its atomics."""
    if "ThreadSanitizer" in log:
        return [report for report in log.split("=" * 18)
                if OUR_CODE.search("".join(report.split("\n\n")[:2]))
                or re.search("ERROR|FATAL|CHECK failed", report)]
    if "LeakSanitizer: detected" in log:
        return list(filter(OUR_CODE.search, log.split("\n\n")))
    return [log] if re.search("ERROR|runtime error", log) else []


def take_findings():
    findings = []
    for path in REPORTS.glob("finding.*"):
        findings += findings_in(path.read_text(errors="replace"))
        path.unlink()
    return "\n".join(findings)
