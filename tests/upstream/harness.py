"""Run the tests that ship in scikit-learn's wheel against skmlx.

A test module here adopts one of scikit-learn's with `globals().update(adopt(...))` and may define:

EXPECTED_FAILURES  {pattern: reason}. Strict: a test that passes, or a pattern that matches nothing, is an error.
UNRELATED          Patterns of tests that reach no skmlx code, which are dropped.
SLOW               Patterns of tests that only `make upstream` and `make test-all` run.

A pattern is a test's name, with or without its [parameters]; `*` stands for anything.
"""

import contextlib
import importlib
import re

import skmlx


@contextlib.contextmanager
def patched():
    skmlx.patch_sklearn()
    try:
        yield
    finally:
        skmlx.unpatch_sklearn()


def adopt(path):
    with patched():
        module = importlib.import_module(path)
    return {name: value for name, value in vars(module).items() if not name.startswith("__")}


def matches(pattern, item):
    expression = ".*".join(map(re.escape, pattern.split("*")))
    return any(re.fullmatch(expression, name) for name in (item.name, item.originalname))
