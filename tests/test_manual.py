"""What the manual names must exist."""

import inspect
import pkgutil
import re

import pytest

from skmlx._patch import namesakes, public_modules
from tests.support import ROOT

METHODS = re.findall(r"`((?:skmlx|sklearn|scipy)\.[\w.]+)`", (ROOT / "docs" / "methods.md").read_text())
PUBLIC = [getattr(module, name) for module in public_modules() for name in module.__all__]


def test_every_name_in_the_index_of_methods_imports():
    assert len(METHODS) > 100
    assert all(callable(pkgutil.resolve_name(path)) for path in METHODS)


def test_the_index_of_methods_prefers_our_namesakes():
    assert not {f"{module.__name__}.{name}" for module, name, *_ in namesakes()} & set(METHODS)


def test_getting_started_runs(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "getting_started.md").read_text(), re.DOTALL)
    exec(code, {})
    assert float(capsys.readouterr().out.split()[-1]) > 0.9


@pytest.mark.parametrize("kind", [kind for kind in PUBLIC if hasattr(kind, "fit")], ids=lambda kind: kind.__name__)
def test_a_docstring_lists_every_parameter(kind):
    section = re.split(r"\n\w+\n-+\n", inspect.getdoc(kind).partition("Parameters\n----------\n")[2])[0]
    listed = re.findall(r"\w+", " ".join(line.partition(":")[0] for line in section.split("\n") if line[:1] != " "))
    assert set(listed) == set(inspect.signature(kind).parameters)
