# SPDX-License-Identifier: GPL-2.0-or-later
"""Each of perftest's programs, over its transports and options."""

from pvrdma_lab.perftest import RESULT_ROW
from suite import FAIL, PASS, Result, Suite, run_alone, run_pair

SECONDS = 60
TRANSPORTS = {"send": "RC UC UD XRC DC SRD", "write": "RC UC XRC DC",
              "read": "RC XRC DC", "atomic": "RC XRC DC"}
# perftest uses ibv_wr_* and inline data only on the adapters that it lists. A
# case with this word runs with listed-part.c, which names one of those; and
# with --no_ddp, or perftest would call that adapter's own library.
LISTED = "listed"
EVERY_PROGRAM = ["-R", LISTED]
OPTIONS = {
    "send_bw": f"""-a, -b, -e, -q 4, -l 4, --recv_post_list 4, -Q 1,
        -r 64 -t 1,
        -q 4 --use-srq, -m 256, -z, -D 2 -f 0, -c UC -b, -c UD -b, -c UD -R,
        -c UD -q 4 --use-srq, -c UD -g -x 2, -c UD -x 2, -c UD {LISTED},
        -c UC {LISTED}, -I 236 -s 236 {LISTED}, -l 4 {LISTED},
        -I 236 -s 236 --use_old_post_send {LISTED}""",
    "send_lat": f"""-e, --use-srq, -c UD -g -x 2, -c UD -R, -c UD {LISTED},
        --latency_gap 100""",
    "write_bw": f"""-a, -b, -q 4 --mr_per_qp, -l 4, -x 0, -x 2, -R -T 32,
        --tclass 32, --flow_label 5 -x 2, -S 3, -u 18 --retry_count 3,
        --reversed, --perform_warm_up, --write_with_imm, --use_hugepages,
        --mmap /tmp/mapped, --odp, --use-null-mr, --no_lock,
        --disable_pcie_relaxed, --rate_limit 1 --rate_limit_type SW, -O,
        -c UC -b, -c UC --write_with_imm, --write_with_imm {LISTED},
        -I 220 -s 220 {LISTED}""",
    "write_lat": "--write_with_imm, -s 65536",
    "read_bw": "-a, -b, -e, -o 1, -q 4, -l 4, -m 256",
    "read_lat": "-e, -s 65536",
    "atomic_bw": f"-A CMP_AND_SWAP, -b, -e, -q 4, -A CMP_AND_SWAP {LISTED}",
    "atomic_lat": "-A CMP_AND_SWAP, -e",
}
RAW_ETHERNET = ["bw", "lat", "burst_lat", "fs_rate"]
RAW_OPTIONS = "--client -B 02:00:00:00:00:01 -E 02:00:00:00:00:02"
PREPARATION = {"--use_hugepages": "echo 16 >/proc/sys/vm/nr_hugepages; ",
               "--mmap": "truncate -s 1M /tmp/mapped; "}


class Perftest(Suite):
    name = "perftest"
    programs = "/usr/bin/ib_{send,write,read,atomic}_{bw,lat}"

    def cases(self):
        cases = []
        for program, options in OPTIONS.items():
            transports = TRANSPORTS[program.split("_")[0]].split()
            cases += [f"ib_{program} {' '.join(each.split())}" for each in (
                *(f"-c {transport}" for transport in transports),
                *EVERY_PROGRAM, *options.split(","))]
        return cases + [f"raw_ethernet_{each}" for each in RAW_ETHERNET]

    def run(self, lab, case):
        if case.startswith("raw_"):
            status, output = run_alone(
                lab.nodes[0], f"{case} {RAW_OPTIONS} -F -n 20", SECONDS)
            return Result(FAIL if status else PASS, output)
        words = case.split()
        preloaded = ["late-connect"] * bool({"-R", "-z"} & set(words))
        preloaded += ["listed-part"] * (LISTED in words)
        # -F: an emulated CPU has no frequency governor to check.
        command = "".join(PREPARATION.get(word, "") for word in words
                          ) + case.removesuffix(LISTED) + " -F"
        if LISTED in words:
            command += " --no_ddp"
        if "-D" not in words:
            command += " -n 5" if "-a" in words else " -n 20"
        if not {"-R", "-z", "-x"} & set(words):
            command += " -x 1"
        statuses, output = run_pair(
            lab, command, [f"{command} {lab.nodes[0].address}"], SECONDS,
            preloaded)
        has_figures = RESULT_ROW.search(output.replace("\t", " "))
        return Result(PASS if has_figures and not any(statuses) else FAIL,
                      output)
