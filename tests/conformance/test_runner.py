# SPDX-License-Identifier: GPL-2.0-or-later
"""The runner's judgement and its resuming, without guests."""

import pytest
from expectations import Expectations
from mpich import TESTS, Case
from results import Results
from run import HERE, SUITES

LISTED = """# The driver lacks it.
skip: stock
a *

# Nobody has it.
fail: stock rxe
a -x
b
"""
CASES = ["a -x", "a -y", "b", "c"]


@pytest.mark.parametrize("device, case, outcome, is_surprise", [
    ("stock", "a -x", "skip", False), ("stock", "a -x", "fail", True),
    ("rxe", "a -x", "fail", False), ("rxe", "a -x", "pass", True),
    ("extended", "b", "pass", False), ("extended", "b", "fail", True),
    ("stock", "c", "skip", True)])
def test_only_the_listed_outcome_is_accepted(device, case, outcome,
                                             is_surprise):
    assert len(list(Expectations(LISTED).surprises(
        CASES, {device: {case: outcome}}))) == is_surprise


def test_a_listed_case_must_exist():
    assert list(Expectations(LISTED).surprises(["a -x"], {})) == [
        "b is listed, but is no case"]


@pytest.mark.parametrize("text", ["fail: rxe\nb", "# Why.\nfail: mlx5\nb",
                                  "# Why.\npass: rxe\nb", "# Why.\nb"])
def test_a_paragraph_needs_a_cause_and_a_heading(text):
    with pytest.raises(ValueError):
        Expectations(text)


@pytest.mark.parametrize("suite", SUITES)
def test_extended_passes_all_that_soft_roce_does(suite):
    listed = Expectations((HERE / "expected" / f"{suite}.txt").read_text())
    assert [case for case, *_ in listed.entries
            if listed.outcome("rxe", case) == "pass"
            and listed.outcome("extended", case) != "pass"] == []


def test_a_killed_run_resumes_on_the_same_build_only(tmp_path):
    file = tmp_path / "results"
    Results(file, "one").add("a", "fail", 1, "")
    with file.open("a") as killed:
        killed.write('{"case": "b", "outc')
    Results(file, "one").add("c", "pass", 1, "")
    assert Results(file, "one").outcomes == {"a": "fail", "c": "pass"}
    Results(file, "two").add("b", "skip", 1, "")
    assert Results(file, "two").outcomes == {"b": "skip"}


def test_mpich_cases_share_a_job_unless_it_reads_their_settings_once():
    algorithm = "env=MPIR_CVAR_BCAST_INTRA_ALGORITHM=tree"
    tree = "env=MPIR_CVAR_BCAST_TREE_TYPE=kary"
    assert Case(f"ucx: coll/a 4 {algorithm}").job == Case("ucx: rma/b 4").job
    case = Case(f"ofi: coll/a 4 arg=-n=1 {tree} {algorithm} timeLimit=9")
    assert (case.job, case.command, case.seconds) == (
        ("ofi", 4, (tree,)), f"{TESTS}/coll/a arg=-n=1 {algorithm}", 18)


@pytest.mark.parametrize("options, output, outcome", [
    ("", " No Errors\n", "pass"), ("", "", "fail"),
    ("", " Test Skipped\n", "skip"), ("", "WARNING: a\n No Errors\n", "fail"),
    ("resultTest=TestAllowWarnings", "WARNING: a\n No Errors\n", "pass")])
def test_an_mpich_test_may_print_only_its_verdict(options, output, outcome):
    assert Case(f"ucx: coll/a 4 {options}").outcome(output) == outcome
