"""Data that no kernel was tuned to, and the containers in which people hold it."""

import functools

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

SPARSE_WIDENING, SPARSE_DENSITY = 25, 0.04  # as many entries as the dense table


def _product(A, B):
    """Without BLAS, whose threads would spin into the next timing."""
    return A @ B if sparse.issparse(A) else np.einsum("ij,jk", A, B)


def table(rng, n_rows, width):
    """Correlated columns around three centres. Of every four, one is skewed, one has five levels, and one is a flag."""
    structure = np.random.default_rng(width)
    factors = rng.normal(size=(n_rows, 4)) + structure.normal(size=(3, 4))[rng.integers(3, size=n_rows)]
    X = _product(factors, structure.normal(size=(4, width))) / 3 + 0.7 * rng.normal(size=(n_rows, width))
    X[:, 1::4] = np.exp(0.7 * X[:, 1::4])
    X[:, 2::4] = X[:, 2::4].round().clip(-2, 2) + 2
    X[:, 3::4] = X[:, 3::4] > 0.5
    return X


def scattered(rng, n_rows, width):
    """Positive entries, in columns of very unequal frequency."""
    n_columns = width * SPARSE_WIDENING
    rows = rng.integers(n_rows, size=int(n_rows * n_columns * SPARSE_DENSITY), dtype=np.int32)
    columns = (n_columns * rng.random(len(rows)) ** 2).astype(np.int32)
    return sparse.csr_array((rng.exponential(0.5, len(rows)), (rows, columns)), shape=(n_rows, n_columns))


def signal(rng, X):
    weights = np.random.default_rng(1).normal(size=(X.shape[1], 2)) * np.arange(1, X.shape[1] + 1)[:, None] ** -0.5
    parts = _product(X, weights)
    parts = (parts - parts.mean(axis=0)) / parts.std(axis=0)
    return parts[:, 0] + np.tanh(parts[:, 1]) ** 2 + 0.3 * rng.standard_t(5, X.shape[0])


def classes(values, n_classes):
    """Unequal in size."""
    return np.searchsorted(np.quantile(values, np.linspace(0, 1, n_classes + 1)[1:-1] ** 0.7), values)


def texts(rng, n_rows, width):
    letters = np.random.default_rng(2).integers(97, 123, size=(30_000, 9), dtype=np.uint8)
    words = np.array([bytes(row[: 2 + number % 8]).decode() for number, row in enumerate(letters)], object)
    draws = words[(len(words) ** rng.random((n_rows, 2 * width))).astype(int) - 1]
    return [" ".join(row[: rng.integers(3, 2 * width)]).capitalize() + "." for row in draws]


@functools.lru_cache(16)
def make(kind, n_rows, width, is_sparse):
    """X and y. For a function, they are its first two arguments."""
    rng = np.random.default_rng(n_rows)
    if kind == "texts":
        return texts(rng, n_rows, width), None
    if kind == "tagged":
        sentences = [text.split() for text in texts(rng, n_rows, width)]
        return sentences, [[f"tag {len(token) % 5}" for token in tokens] for tokens in sentences]
    if kind.endswith(" pairs"):
        truth = rng.gamma(2, size=n_rows)
        guess = truth * rng.lognormal(0, 0.3, n_rows)
        count = kind.removesuffix(" pairs")
        return (truth, guess) if count == "number" else (classes(truth, int(count)), classes(guess, int(count)))
    X = scattered(rng, n_rows, width) if is_sparse else table(rng, n_rows, width)
    y = signal(rng, X)
    if kind == "counts":
        return (abs(X).ceil() if is_sparse else np.abs(X).round()), classes(y, 5)
    return X, {"rows": None, "target": y}[kind] if kind in ("rows", "target") else classes(y, int(kind.split()[0]))


def _frames(frame, series):
    def hold(X, y):
        is_table = isinstance(X, np.ndarray) and X.ndim == 2
        X = frame({f"x{j}": column for j, column in enumerate(X.T)}) if is_table else series(X)
        return X, None if y is None else series(y)

    return hold


def _mixed(X, y):
    """As `read_csv` gives it: whole numbers as integers, and classes as strings."""
    X, y = CONTAINERS["pandas"](X, y)
    X = X.astype({name: np.int64 for name in X if (X[name] % 1 == 0).all()})
    return X, y if y is None or y.dtype.kind == "f" else "class " + y.astype(str)


CONTAINERS = {
    "numpy": lambda X, y: (X, y),
    "fortran": lambda X, y: (np.asfortranarray(X), y),
    "float32": lambda X, y: (X.astype(np.float32), y),
    "fortran32": lambda X, y: (np.asfortranarray(X, np.float32), y),
    "pandas": _frames(pd.DataFrame, pd.Series),
    "pandas-mixed": _mixed,
    "polars": _frames(pl.DataFrame, pl.Series),
    "csr": lambda X, y: (X, y),
    "list": lambda X, y: (X.tolist(), y.tolist()),
}
