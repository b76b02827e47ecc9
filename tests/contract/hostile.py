"""Input that nobody planned for, and what counts as refusing it."""

import dis

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

from tests.contract.probes import examples

HUGEST = np.finfo(float).max
EXTREMES = [np.nan, np.inf, -np.inf, HUGEST, -HUGEST, 1e200, -1e150, 1e39, 2.0**63, 1e-170, 5e-324, 0.0, -1.0]


def attempt(function, *args, **kwargs):
    """The result, or None after a refusal: a `raise` of ours or of scikit-learn's, and not NumPy tripping up."""
    try:
        return function(*args, **kwargs)
    except (TypeError, ValueError) as error:
        origin = error.__traceback__
        while origin.tb_next:
            origin = origin.tb_next
        is_deliberate = dis.opname[origin.tb_frame.f_code.co_code[origin.tb_lasti]] == "RAISE_VARARGS"
        if is_deliberate and origin.tb_frame.f_globals["__name__"].startswith(("skmlx.", "sklearn.")):
            return None
        raise


def _with_extreme(values, draw, rng):
    values[rng.random(values.shape) < draw(st.sampled_from([0.05, 0.5]))] = draw(st.sampled_from(EXTREMES))
    return values


def _with_column(values, draw, rng):
    values[..., :1] = draw(st.sampled_from(EXTREMES))
    return values


_SPOILERS = {
    "plain": lambda values, draw, rng: values,
    "constant": lambda values, draw, rng: np.full(values.shape, draw(st.sampled_from([0.0, 0.1, 1e200, 1e-200]))),
    "duplicated": lambda values, draw, rng: values[np.arange(len(values)) % 2],
    "scaled": lambda values, draw, rng: (
        values * 10.0 ** draw(st.sampled_from([-320, -170, -30, 18, 37, 150, 170, 307]))
    ),
    "signed": lambda values, draw, rng: (
        rng.choice([-1, 1], values.shape) * draw(st.sampled_from([1, 1e38, 1e154, HUGEST]))
    ),
    "speckled": _with_extreme,
    "column": _with_column,
}


def spoilt(values, draw, rng):
    with np.errstate(all="ignore"):
        return _SPOILERS[draw(st.sampled_from(list(_SPOILERS)))](values.astype(float), draw, rng).astype(float)


@st.composite
def tables(draw, case):
    """X, y and weights of awkward sizes, of which one or two are spoilt."""
    n_rows, n_columns = draw(st.sampled_from([17, 70, 9, 3, 2, 1, 0])), draw(st.sampled_from([3, 1, 2, 9, 33, 3, 0]))
    X, y = examples(case, 70, 33)
    X, y, rng = X[:n_rows, :n_columns], y[:n_rows], np.random.default_rng(draw(st.integers(0, 9)))
    which, weights = draw(st.sampled_from(["X", "X", "X", "y", "weights", "Xy", "Xweights"])), None
    X = spoilt(X, draw, rng) if "X" in which else X
    if "y" in which:
        y = (
            draw(st.sampled_from([0 * y, np.arange(n_rows), np.arange(n_rows) == 0]))
            if case.is_classifier
            else spoilt(y, draw, rng)
        )
    if "weights" in which:
        weights = spoilt(rng.integers(0, 3, n_rows), draw, rng)
    with np.errstate(over="ignore"):
        X = X.astype(draw(st.sampled_from([np.float64, np.float64, np.float32])))
    holders = [np.ascontiguousarray, np.asfortranarray] + [sparse.csr_array] * case.tags.input_tags.sparse
    return draw(st.sampled_from(holders))(X), y, weights


def _set(name, place, value):
    return lambda X: getattr(X, name).__setitem__(place, value)


def _replace(name, change):
    return lambda X: setattr(X, name, change(getattr(X, name)))


DAMAGE = [
    _set("indices", -1, 10**9),
    _set("indices", 0, -1),
    _set("indptr", 0, -5),
    _set("indptr", 1, 10**9),
    _set("indptr", -1, 10**9),
    _replace("indptr", lambda indptr: indptr[:-1]),
    _replace("data", lambda data: data[:-9]),
    _replace("data", lambda data: data[:, None][:, :0]),
    _replace("indices", lambda indices: indices[:-9]),
    _replace("indices", lambda indices: indices + 0.5),
]


def damaged(X, kind, damage):
    """SciPy checks a matrix only when it is built, and then not all of it."""
    matrix = sparse.csr_array(X).asformat(kind)
    damage(matrix)
    return matrix
