"""An estimator's own `fit`, given rows that are on a cluster."""

import contextlib
import copy
import inspect
import sys
from typing import Any, TypeVar

import numpy as np
from distributed import get_client

from skmlx._base.estimator import Estimator
from skmlx._runtime.remote import Remote
from skmlx.dask._cluster import ActorCluster
from skmlx.dask._placement import place
from skmlx.dask._tables import is_spread

Model = TypeVar("Model", bound=Estimator)

_SERVED = (
    "HistGradientBoostingClassifier, HistGradientBoostingRegressor, XGBClassifier, XGBRegressor, KMeans, "
    "LinearRegression, Ridge, LogisticRegression, PCA, GaussianMixture, naive Bayes and StandardScaler"
)
# The arguments of `fit` that have a row for each row of the first in their group.
_GROUPS = ("X", "y", "sample_weight", "base_margin"), ("X_val", "y_val", "sample_weight_val")
_EVAL_EXTRAS = "sample_weight_eval_set", "base_margin_eval_set"


def fit(estimator: Model, X: Any, y: Any = None, sample_weight: Any = None, **fit_params: Any) -> Model:
    """Fit an estimator on the cluster of the current `distributed.Client`, and return it.

    Parameters
    ----------
    estimator : skmlx estimator
        A histogram booster, `KMeans`, `LinearRegression`, `Ridge`, `LogisticRegression`, `PCA`, `GaussianMixture`,
        a naive Bayes classifier or `StandardScaler`. It is left as it was if the fit fails. Its `n_jobs`, if
        positive, limits the threads of each worker.
    X : Dask array or data frame
        An array's chunks may be SciPy sparse matrices.
    y, sample_weight : Dask collections or array-likes, optional
        Matched to the rows of X by position. Their partitions need not be those of X.
    **fit_params
        The other arguments of the estimator's `fit`, such as `eval_set` or `X_val`.

    Returns
    -------
    The estimator, which pickles and predicts without Dask.

    Raises
    ------
    WorkerLostError
        If a worker with some of the rows dies during the fit.
    """
    _require_served(estimator)
    estimator._validate_params()  # before any rows are loaded
    if not is_spread(X):
        raise TypeError(f"X must be a Dask array or data frame, got {type(X).__name__}. For local data, call fit.")
    arguments = {"X": X, "y": y} | ({} if sample_weight is None else {"sample_weight": sample_weight}) | fit_params
    if unknown := arguments.keys() - inspect.signature(estimator.fit).parameters.keys():
        raise TypeError(f"{type(estimator).__name__}.fit takes no {unknown.pop()}.")
    if not estimator.__sklearn_tags__().target_tags.required:
        arguments["y"] = None
    tables, groups = _tables(arguments)

    client, most_threads = _client(), estimator.n_jobs if (estimator.n_jobs or 0) > 0 else sys.maxsize
    model = copy.copy(estimator)
    model.n_jobs = 1  # a worker's threads take a piece each
    with contextlib.closing(ActorCluster(client, place(client, tables, groups, most_threads))) as cluster:
        model.fit(**_with_tables(arguments, {name: cluster.table(name) for name in tables}))
        cluster.flush()
    model._drop_cached()
    # What has an entry for each row, such as the labels of k-means, stays behind.
    kept = {name: value for name, value in vars(model).items() if type(value) is not Remote}
    estimator.__dict__ = kept | {"n_jobs": estimator.n_jobs}
    return estimator


def _require_served(estimator: Any) -> None:
    kind: Any = type(estimator)
    served = next((base for base in kind.__mro__ if vars(base).get("_fits_remote_rows")), None)
    if served is None or kind.fit is not served.fit:
        raise TypeError(
            f"skmlx.dask.fit cannot fit {kind.__module__}.{kind.__name__}. It takes these classes of skmlx: {_SERVED}. "
            "Fit any other on a sample; skmlx.dask.predict takes every model."
        )
    if getattr(estimator, "device", None) not in (None, "cpu"):
        raise ValueError("skmlx.dask.fit runs on the workers' CPUs. Set device='cpu' for the fit.")
    for callback in getattr(estimator, "_skl_callbacks", ()):
        hooks = callback.on_fit_task_begin, callback.on_fit_task_end
        if any({"X", "y"} & inspect.signature(hook).parameters.keys() for hook in hooks):
            raise ValueError(
                f"The callback {type(callback).__name__} asks for X or y, but the rows stay on the workers. Remove it "
                "for this fit; a booster can watch a validation set instead."
            )


def _client() -> Any:
    try:
        client = get_client()
    except ValueError:
        raise RuntimeError(
            "skmlx.dask.fit needs a cluster. Create a distributed.Client first; if it is not the default one, call fit "
            "under `with client.as_current()`."
        ) from None
    if client.asynchronous:
        raise RuntimeError("skmlx.dask.fit waits for the workers, so it needs a Client with asynchronous=False.")
    return client


def _tables(arguments: dict[str, Any]) -> tuple[dict[str, Any], list[list[str]]]:
    """The arguments that hold rows, by name, and which of them go together."""
    groups = [{name: arguments.get(name) for name in names} for names in _GROUPS]
    for i, pair in enumerate(arguments.get("eval_set") or ()):
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise ValueError("eval_set must be a list of (X, y) pairs.")
        groups.append({f"eval_set[{i}][{j}]": table for j, table in enumerate(pair)})
        groups[-1] |= {f"{name}[{i}]": next(iter((arguments.get(name) or [])[i:]), None) for name in _EVAL_EXTRAS}
    groups = [{name: table for name, table in group.items() if _holds_rows(table)} for group in groups]
    return {name: table for group in groups for name, table in group.items()}, [
        list(group) for group in groups if group
    ]


def _holds_rows(argument: Any) -> bool:
    return argument is not None and not np.isscalar(argument)


def _with_tables(arguments: dict[str, Any], tables: dict[str, Any]) -> dict[str, Any]:
    def swapped(name: str, value: Any) -> Any:
        if name in tables or not (isinstance(value, tuple | list) and name.startswith(("eval_set", *_EVAL_EXTRAS))):
            return tables.get(name, value)
        return [swapped(f"{name}[{i}]", item) for i, item in enumerate(value)]

    return {name: swapped(name, value) for name, value in arguments.items()}
