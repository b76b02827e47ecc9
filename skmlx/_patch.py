"""Swap our classes and functions in for their scikit-learn namesakes."""

import copyreg
import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

OPTIONAL_MODULES = {"dask"}  # these need an extra, and have no namesakes

# scikit-learn's modules whose default or inner estimator becomes ours. They use only its public methods.
# A public module that imports a namesake must be here, or `all_estimators` lists that name twice.
WRAPPERS = (
    "calibration",
    "discriminant_analysis",
    "ensemble._bagging",
    "ensemble._stacking",
    "ensemble._weight_boosting",
    "linear_model._ransac",
)

_undo: list[Callable[[], Any]] = []


def public_modules(package: str = "skmlx") -> Iterator[ModuleType]:
    """Every skmlx module that users import from, except those that need an extra."""
    for found in pkgutil.iter_modules([str(Path(__file__).parents[1].joinpath(*package.split(".")))]):
        if not found.name.startswith("_") and found.name not in OPTIONAL_MODULES:
            yield importlib.import_module(f"{package}.{found.name}")
            if found.ispkg:
                yield from public_modules(f"{package}.{found.name}")


@functools.cache
def namesakes() -> list[tuple[ModuleType, str, Any, Any]]:
    """A public module of scikit-learn, a name in it, ours of that name, and theirs, whether patched or not."""
    import sklearn

    # Its own classes use each other's private parts, so they must all meet each other before the first swap.
    for found in pkgutil.iter_modules(sklearn.__path__):
        if found.name in sklearn.__all__:
            importlib.import_module(f"sklearn.{found.name}")
    return [
        (theirs, name, getattr(ours, name), getattr(theirs, name))
        for ours in public_modules()
        if (theirs := sys.modules.get(ours.__name__.replace("skmlx", "sklearn", 1)))
        for name in ours.__all__
        if hasattr(theirs, name)
    ]


def patch_sklearn() -> None:
    """Make later imports from scikit-learn give the skmlx namesake, where there is one.

    Names that were imported earlier keep their meaning. Worker processes of joblib and `multiprocessing` that
    start later are patched too. Calling this twice is harmless.
    """
    if _undo:
        return
    from skmlx._base.estimator import STANDS_IN_FOR

    for module, name, ours, theirs in namesakes():
        for holder in (module, *(sys.modules[f"sklearn.{path}"] for path in WRAPPERS)):
            if vars(holder).get(name) is theirs:
                _bind(vars(holder), name, ours)
        if isinstance(theirs, type):
            _bind(STANDS_IN_FOR, ours, theirs)
            if theirs.__module__ == module.__name__:
                _bind(copyreg.dispatch_table, theirs, _reduce_displaced)
    for path in ("multiprocessing.spawn", "joblib.externals.loky.backend.spawn"):
        spawn = importlib.import_module(path)
        _bind(vars(spawn), "get_preparation_data", functools.partial(_prepare_worker, spawn.get_preparation_data))
    scorers = sys.modules["sklearn.metrics._scorer"]
    _bind(vars(scorers), "get_scorer", functools.partial(_refuse_metrics, scorers.get_scorer))
    _retire_workers()


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Names that your code imported under the patch keep their meaning."""
    if not _undo:
        return
    _retire_workers()
    while _undo:
        _undo.pop()()
    # A few of scikit-learn's modules, such as its estimator checks, may have been first imported under the patch.
    for path, module in list(sys.modules.items()):
        if path.startswith("sklearn.") and ".tests." not in path:
            names = vars(module)
            names.update({name: theirs for _, name, ours, theirs in namesakes() if names.get(name) is ours})


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext skmlx`."""
    patch_sklearn()


def unload_ipython_extension(shell: Any) -> None:
    """`%unload_ext skmlx`."""
    unpatch_sklearn()


def _bind(table: dict[Any, Any], key: Any, value: Any) -> None:
    undo = functools.partial(table.update, {key: table[key]}) if key in table else functools.partial(table.pop, key)
    _undo.append(undo)
    table[key] = value


def _refuse_metrics(get_scorer: Callable[[Any], Any], scoring: Any) -> Any:
    """`check_scoring` tells the slip `scoring=f1_score` by the function's module, and would let ours score NaN."""
    if any(scoring is ours for _, _, ours, _ in namesakes()):
        raise ValueError(f"{scoring.__name__} is a metric, not a scorer. Wrap it in `make_scorer`.")
    return get_scorer(scoring)


class _ClassByName:
    """Pickles as a look-up of the class's path. `pickle` itself refuses a class whose path leads to another."""

    def __init__(self, kind: type) -> None:
        self.kind = kind

    def __call__(self) -> Any:
        return self.kind()

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"{self.kind.__module__}:{self.kind.__name__}",)


def _reduce_displaced(model: Any) -> tuple[Any, ...]:
    """Save a real scikit-learn model whose class, such as `GaussianNB`, is defined under the very name we took."""
    return _ClassByName(type(model)), (), model.__getstate__()


class _PatchOnArrival:
    """Unpickling this applies the patch."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The worker has not yet been given our `sys.path`, and may need it to find skmlx.
        path = [entry for entry in sys.path if isinstance(entry, str)]
        return exec, (f"import sys; sys.path[:] = {path!r}; import skmlx; skmlx.patch_sklearn()", {})


def _prepare_worker(original: Callable[..., dict[str, Any]], *args: Any, **kwargs: Any) -> dict[str, Any]:
    """A worker unpickles this before it imports any user code, so a name means the same on both sides."""
    return original(*args, **kwargs) | {"skmlx": _PatchOnArrival()}


def _retire_workers() -> None:
    """joblib keeps its workers between calls, and those that it has now are on the other side of the patch."""
    from joblib.externals.loky import reusable_executor

    if reusable_executor._executor:
        reusable_executor._executor.shutdown()
