"""Swap our classes and functions in for their scikit-learn namesakes."""

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

_replaced: dict[tuple[str, Any], Any] = {}  # a name and ours -> scikit-learn's


def public_modules() -> Iterator[ModuleType]:
    """Every skmlx module that users import from."""
    for found in pkgutil.walk_packages([str(Path(__file__).parent)], "skmlx."):
        if "._" not in found.name:
            yield importlib.import_module(found.name)


def _namesakes() -> Iterator[tuple[ModuleType, str, Any]]:
    for ours in public_modules():
        path = ours.__name__.replace("skmlx", "sklearn", 1)
        if importlib.util.find_spec(path):
            theirs = importlib.import_module(path)
            yield from ((theirs, name, getattr(ours, name)) for name in ours.__all__ if hasattr(theirs, name))


def patch_sklearn() -> None:
    """Make later imports from scikit-learn give the skmlx namesake, where there is one.

    Names that were imported earlier keep their meaning. Calling this twice is harmless.
    """
    # Import everything before the first swap, so that scikit-learn's own classes keep their real members.
    for module, name, ours in list(_namesakes()):
        _replaced.setdefault((name, ours), getattr(module, name))
        setattr(module, name, ours)


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`, also in the scikit-learn modules that were first imported under the patch."""
    modules = [vars(module) for path, module in list(sys.modules.items()) if path.startswith("sklearn.")]
    while _replaced:
        (name, ours), theirs = _replaced.popitem()
        for names in modules:
            if names.get(name) is ours and ".tests." not in names["__name__"]:
                names[name] = theirs
