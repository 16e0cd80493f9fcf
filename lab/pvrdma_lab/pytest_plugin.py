# SPDX-License-Identifier: GPL-2.0-or-later
"""The fixture rdma_lab, and what labs add to the report of a failed test.

The hooks cover each Lab that is open, so also one in a fixture of the user's
that several tests share.
"""

import contextlib
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from . import Lab, LabError

# When the test began, in each lab that was open by then.
MARKS = pytest.StashKey[dict[Lab, float]]()


@pytest.fixture
def rdma_lab() -> Iterator[Callable[..., Lab]]:
    """rdma_lab(nodes=2, **options) starts a Lab that ends with the test."""
    with contextlib.ExitStack() as started:
        def start(nodes: int = 2, **options: Any) -> Lab:
            return started.enter_context(
                contextlib.closing(Lab(nodes, **options)))

        yield start


def since(item: pytest.Item, lab: Lab) -> float:
    return item.stash[MARKS].get(lab, 0) if MARKS in item.stash else 0


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    marks: dict[Lab, float] = {}
    item.stash[MARKS] = marks
    for lab in Lab.open_labs:
        # The test itself learns if the lab has gone down.
        with contextlib.suppress(LabError):
            marks[lab] = lab.mark()


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """pytest gets here only if the test has passed."""
    for lab in Lab.open_labs:
        if lab.folder.exists():
            lab.check_kernels(since(item, lab))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    # As part of the traceback, the sections also reach JUnit's XML.
    if report.failed and hasattr(report.longrepr, "addsection"):
        for lab in Lab.open_labs:
            for title, text in lab.report(since(item, lab)).items():
                report.longrepr.addsection(f"lab {lab.name}: {title}",
                                           text.rstrip())
