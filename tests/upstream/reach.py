"""A pytest plugin, for `make upstream`: how many of scikit-learn's tests that reach a skmlx estimator pass?

A test reaches one if it or its fixtures fit, predict or transform with it in this process. Every test that
fails, expectedly or not, is counted too, since it may have failed on the way there. Those that scikit-learn
itself skips or expects to fail are not.
"""

import collections
import sys
import threading
from pathlib import Path

import pytest

import skmlx

REQUIRED_SHARE = 0.9
PACKAGE = str(Path(skmlx.__file__).parent)
WORK = {"fit", "partial_fit", "fit_transform", "fit_predict", "predict", "predict_proba", "transform"}

counts = collections.defaultdict(collections.Counter)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    def watch(frame, event, _):
        code = frame.f_code
        if code.co_name in WORK and code.co_filename.startswith(PACKAGE):
            item.user_properties.append(("reached", True))
            set_profile(None)

    def set_profile(function):
        sys.setprofile(function)
        threading.setprofile(function)

    set_profile(watch)
    try:
        return (yield)
    finally:
        set_profile(None)


def pytest_runtest_logreport(report):
    count = counts[report.nodeid.partition("::")[0]]
    if report.failed or (hasattr(report, "wasxfail") and ("excused", True) in report.user_properties):
        count["failed"] += 1
    elif report.when == "call" and report.passed and not hasattr(report, "wasxfail"):
        count["passed" if ("reached", True) in report.user_properties else "unrelated"] += 1


def totals():
    total = sum(counts.values(), collections.Counter())
    return total["passed"], total["passed"] + total["failed"], total["unrelated"]


def pytest_sessionfinish(session):
    passed, reached, _ = totals()
    if passed < REQUIRED_SHARE * reached and not hasattr(session.config, "workerinput"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("scikit-learn's tests that reach a skmlx estimator")
    for path, count in sorted(counts.items()):
        if reached := count["passed"] + count["failed"]:
            terminalreporter.line(f"{Path(path).stem:<42}{count['passed']:>6} of {reached}")
    passed, reached, unrelated = totals()
    terminalreporter.line(f"{passed} of {reached} pass: {passed / max(reached, 1):.1%}; {REQUIRED_SHARE:.0%} must.")
    terminalreporter.line(f"{unrelated} more pass without reaching an estimator, such as the tests of our metrics.")
