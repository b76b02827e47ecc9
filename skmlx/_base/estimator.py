"""The base of every estimator, and the form in which it is pickled.

A pickle holds public classes, plain arrays and containers, and one format number. So private code can move
and change freely, and only a change in what the attributes mean needs a new format and a migration.
"""

import abc
import functools
import operator
import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.utils.validation import check_is_fitted

from skmlx._base.inputs import require_finite
from skmlx._base.scores import score
from skmlx._base.sklearn_private import Interval, StrOptions, validate_parameter_constraints
from skmlx._runtime.devices import gpu_problem

FORMAT = 1
COUNT = Interval(Integral, 1, None, closed="left")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
FRACTION = Interval(Real, 0, 1, closed="both")
DEVICE = [StrOptions({"cpu", "cuda"})]
N_JOBS = [COUNT, Interval(Integral, None, -1, closed="right"), None]
_PLAIN_TYPES = (type(None), bool, int, float, str)
_PYTHON_TYPES = {"i": int, "u": int, "f": float, "b": bool}


def _widened(parameter: Any) -> Any:
    """NumPy's numbers as Python's, since `np.uint8(200) * 2` is 144. Anything else is the same object, for `clone`."""
    if isinstance(parameter, np.generic):
        return _PYTHON_TYPES[kind](parameter) if (kind := parameter.dtype.kind) in _PYTHON_TYPES else parameter
    if type(parameter) in (tuple, list) and any(isinstance(item, np.number) for item in parameter):
        items = type(parameter)(map(_widened, parameter))
        return parameter if all(map(operator.is_, items, parameter)) else items
    if type(parameter) is np.ndarray and parameter.ndim == 1 and parameter.dtype.kind in "iu":
        return parameter.astype(np.int64) if parameter.itemsize < 8 else parameter
    return parameter


STANDS_IN_FOR: dict[type, type] = {}  # our classes and their namesakes, while `patch_sklearn` is in force


class StandIn(abc.ABCMeta):
    """Under the patch, a script's `isinstance(model, Ridge)` must still hold for a real `Ridge` that it loaded."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return type.__instancecheck__(cls, instance) or STANDS_IN_FOR.get(cls) in type(instance).__mro__

    def __subclasscheck__(cls, subclass: type) -> bool:
        return type.__subclasscheck__(cls, subclass) or STANDS_IN_FOR.get(cls) in subclass.__mro__


def _as_stored(name: str, value: Any) -> Any:
    return value if name[0] == "_" or name[-1] == "_" else _widened(value)


@functools.lru_cache(256)
def _parameter_names(kind: Any, constructor: Any) -> list[str]:
    """Every fit and clone asks for these, and reading a signature is slow. The constructor is part of the key."""
    return super(Estimator, kind)._get_param_names()


@functools.lru_cache(4096, typed=True)
def _validate_once(kind: Any, name: str, value: Any) -> None:
    validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)


class Estimator(CallbackSupportMixin, BaseEstimator, metaclass=StandIn):
    """Attributes named `_cached_*` are left out of pickles, and dropped by `_drop_cached`."""

    # Attributes that hold a private NamedTuple, which is pickled as a dict of its fields.
    _records: ClassVar[dict[str, Callable[..., Any]]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if getattr(cls, "score", None) in (ClassifierMixin.score, RegressorMixin.score):
            cls.score = score  # here, since trees and forests get those mixins from their namesakes
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("skmlx.") and not cls.__name__.startswith(("_", "Base")):
            cls.__module__ = cls.__module__.partition("._")[0]

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, _as_stored(name, value))

    def _set_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()`."""
        self.__dict__.update({name: _widened(value) for name, value in arguments.items() if name != "self"})

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return list(_parameter_names(cls, cls.__init__))

    def _validate_params(self) -> None:
        constraints = self._parameter_constraints
        is_shared = constraints is type(self)._parameter_constraints
        for name, value in self.get_params(deep=False).items():
            if is_shared and type(value) in _PLAIN_TYPES:
                _validate_once(type(self), name, value)
            else:
                validate_parameter_constraints(constraints, {name: value}, type(self).__name__)

    def _require_finite(self, X: Any) -> None:
        """For an engine to call when its sums raise a doubt about an X that was not scanned."""
        require_finite(X, self)

    def _require_fitted(self) -> None:
        """For classes that define `__sklearn_is_fitted__`, which is far quicker than the full check."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _forget(self, *names: str) -> None:
        for name in names:
            self.__dict__.pop(name, None)

    def _drop_cached(self) -> None:
        for name in [name for name in vars(self) if name.startswith("_cached_")]:
            delattr(self, name)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if not name.startswith("_cached_")}
        state |= {name: state[name]._asdict() for name in self._records if state.get(name) is not None}
        return state | {"_skmlx_format": FORMAT}

    def __reduce_ex__(self, protocol: Any) -> Any:
        parts = super().__reduce_ex__(protocol)
        # A user's `__getstate__` may bypass ours. Its result is marked, or it would pass for scikit-learn's.
        restores_here = self.__setstate__.__module__.startswith("skmlx.")
        if restores_here and parts[2:] and isinstance(parts[2], dict) and "_skmlx_format" not in parts[2]:
            return *parts[:2], {"_skmlx_format": FORMAT, "_verbatim": parts[2]}, *parts[3:]
        return parts

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_skmlx_format" not in state:
            return _restore_namesake(self, state)
        state = dict(state)
        if (found := state.pop("_skmlx_format")) > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {found}, and this version of skmlx reads formats "
                f"up to {FORMAT}. Upgrade skmlx to load it."
            )
        if "_verbatim" in state:
            self.__dict__.update(state["_verbatim"])
            return self._drop_cached()
        state |= {name: record(**state[name]) for name, record in self._records.items() if state.get(name) is not None}
        if state.get("device") == "cuda" and "n_features_in_" in state and gpu_problem():
            warnings.warn(f"No usable GPU: this {type(self).__name__} now has device='cpu'.", stacklevel=2)
            state["device"] = "cpu"
        self.__dict__.update({name: _as_stored(name, value) for name, value in state.items()})


def _restore_namesake(model: Any, state: dict[str, Any]) -> None:
    """A real scikit-learn model reaches our class when the patch has taken the name that it was saved under."""
    if type(model) not in STANDS_IN_FOR:
        raise ValueError(
            f"This {type(model).__name__} was saved as a subclass of a scikit-learn estimator, but now derives from "
            "skmlx's. Load it without the patch."
        )
    vars(model).clear()
    model.__class__ = STANDS_IN_FOR[type(model)]
    model.__setstate__(state)


def all_or_nothing(fit: Callable[..., Any]) -> Any:
    """If the fit fails or is interrupted, put the attributes back. It must rebind them, not write into them."""

    @functools.wraps(fit)
    def guarded(estimator: Estimator, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(estimator))
        try:
            return fit(estimator, *args, **kwargs)
        except BaseException:
            estimator.__dict__ = before
            raise

    return guarded
