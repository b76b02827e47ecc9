"""Neighbour graphs in one call."""

from typing import Any

from skmlx.neighbors._nearest import NearestNeighbors


def _model_and_queries(X: Any, mode: str, include_self: bool | str, **parameters: Any) -> tuple[Any, Any]:
    if include_self not in (True, False, "auto"):
        raise ValueError(f"include_self must be True, False or 'auto', but it is {include_self!r}.")
    if hasattr(X, "_fit_X"):
        model = X
        for name in ("metric", "p", "metric_params"):
            if (held := getattr(model, name)) != parameters[name]:
                raise ValueError(f"{name} is {parameters[name]!r}, but the estimator was fitted with {held!r}.")
    else:
        model = NearestNeighbors(**parameters).fit(X)
    if not (mode == "connectivity" if include_self == "auto" else include_self):
        return model, None
    return model, model._fit_X if model is X else X


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The CSR graph that joins each row of X, or of a fitted neighbour estimator, to its nearest rows.

    `include_self` lets a row be its own neighbour; "auto" does so for mode="connectivity". The other parameters are
    those of `NearestNeighbors` and its method of this name.
    """
    search = {"metric": metric, "p": p, "metric_params": metric_params, "n_jobs": n_jobs}
    model, queries = _model_and_queries(X, mode, include_self, n_neighbors=n_neighbors, **search)
    return model.kneighbors_graph(queries, n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """As `kneighbors_graph`, but joining each row to all within `radius` of it."""
    search = {"metric": metric, "p": p, "metric_params": metric_params, "n_jobs": n_jobs}
    model, queries = _model_and_queries(X, mode, include_self, radius=radius, **search)
    return model.radius_neighbors_graph(queries, radius, mode)
