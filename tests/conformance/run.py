# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs other projects' test suites on each device. See docs/testing.md."""

import argparse
import collections
import hashlib
import json
import math
import re
import sys
import time
from pathlib import Path

from expectations import DEVICES, Expectations
from fabtests import Fabtests
from mpich import Mpich
from perftest import Perftest
from pvrdma_lab import Lab, LabError, files
from pvrdma_lab.files import BUILD
from rdma_core import RdmaCore
from results import Results
from suite import FAIL, PASS, SKIP, Result
from tensorpipe import TensorPipe

HERE = Path(__file__).resolve().parent
SUITES = {suite.name: suite
          for suite in (RdmaCore, Perftest, TensorPipe, Fabtests, Mpich)}


def names_among(known):
    def parse(text):
        names = text.lower().replace(",", " ").split()
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(
                f"'{unknown[0]}' is not one of {', '.join(known)}")
        return list(dict.fromkeys(names or known))
    return parse


def pattern(text):
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}': {error}")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", type=names_among(SUITES), default="")
    parser.add_argument("--devices", type=names_among(DEVICES), default="")
    parser.add_argument("--cases", type=pattern, default="",
                        help="only those that this regular expression finds")
    parser.add_argument("--again", action="store_true",
                        help="also those that have run on this build")
    parser.add_argument("--minutes", type=float, default=math.inf,
                        help="start no case after this time")
    return parser.parse_args()


def build_digest():
    """The guest's image is named for the driver and provider in it."""
    digest = hashlib.sha256(files.image().name.encode())
    for program in (files.QEMU, files.SERVER):
        digest.update(program.read_bytes())
    return digest.hexdigest()[:12]


def start_lab(suite, device):
    nodes = range(1, suite.lab_options["nodes"] + 1)
    return Lab(root=suite.root, share=False, **suite.lab_options,
               provider="extended" if device == "extended" else "stock",
               soft_roce=list(nodes) if device == "rxe" else [])


def run_case(suite, lab, case):
    """Its Result, and whether the lab is fit for the next case."""
    since = lab.mark()
    try:
        result = suite.run(lab, case)
        lab.check_kernels(since)
    except LabError as error:
        return Result(FAIL, "\n".join([str(error),
                                       *lab.report(since).values()])), False
    if result.outcome == FAIL:
        result.output += str(lab.why(since))
    return result, True


def run_cases(suite, device, cases, results, deadline):
    lab = None
    try:
        for case in cases:
            if time.monotonic() > deadline:
                return
            if not lab:
                lab = start_lab(suite, device)
                suite.prepare(lab, device)
            started = time.monotonic()
            result, is_fit = run_case(suite, lab, case)
            results.add(case, result.outcome, time.monotonic() - started,
                        result.output[-20000:])
            print(f"{suite.name} on {device}: {result.outcome}: {case}",
                  flush=True)
            if not is_fit:
                lab.close()
                lab = None
    finally:
        if lab:
            lab.close()


def judge(suite, devices, cases, results):
    """Prints the scores, and returns all that fails the run."""
    outcomes = {device: {case: results[device].outcomes[case] for case in cases
                         if case in results[device].outcomes}
                for device in devices}
    listed = (HERE / "expected" / f"{suite.name}.txt").read_text()
    faults = list(Expectations(listed).surprises(suite.cases(), outcomes))
    for device, found in outcomes.items():
        counts = collections.Counter(found.values())
        print(f"{suite.name} on {device}:", ", ".join(
            f"{counts[each]} {each}" for each in (PASS, FAIL, SKIP)))
        if left := len(cases) - len(found):
            faults.append(f"{device}: {left} cases have yet to run")
    return [f"{suite.name}: {fault}" for fault in faults]


def main():
    arguments = parse_arguments()
    suites = [SUITES[name]() for name in arguments.suites]
    build = build_digest()
    results = {name: {device: Results(
        BUILD / "conformance" / f"{name}-{device}.jsonl", build)
        for device in DEVICES} for name in SUITES}
    chosen = {suite: list(filter(arguments.cases.search, suite.cases()))
              for suite in suites}
    if not any(chosen.values()):
        sys.exit(f"no case matches '{arguments.cases.pattern}'")
    deadline = time.monotonic() + 60 * arguments.minutes
    try:
        for suite, cases in chosen.items():
            for device in arguments.devices:
                kept = results[suite.name][device]
                run_cases(suite, device, [
                    case for case in cases
                    if arguments.again or case not in kept.outcomes],
                    kept, deadline)
    finally:
        (BUILD / "conformance.json").write_text(json.dumps({
            name: {device: kept.outcomes for device, kept in each.items()}
            for name, each in results.items()
            if any(kept.outcomes for kept in each.values())}, indent=1) + "\n")
    faults = [fault for suite, cases in chosen.items() for fault in judge(
        suite, arguments.devices, cases, results[suite.name])]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
