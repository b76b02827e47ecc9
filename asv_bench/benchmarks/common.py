"""What every family's benchmarks share. Each has two parameters, the case and the library, so peers run beside us."""

import abc
import functools
import os
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from sklearn.model_selection import train_test_split


class Split(NamedTuple):
    X: Any
    X_test: Any
    y: Any
    y_test: Any


def hold_out(X, y, test_size=0.2):
    return Split(*train_test_split(X, y, test_size=test_size, random_state=0))


def real_table(name):
    if "SKMLX_DATA_DIR" not in os.environ:
        raise NotImplementedError("SKMLX_DATA_DIR does not point at the real data sets")  # asv skips on this
    table = pd.read_parquet(Path(os.environ["SKMLX_DATA_DIR"]) / f"{name}.parquet")
    return table.drop(columns="target"), table["target"]


def first_rows(data, count):
    return data.iloc[:count] if hasattr(data, "iloc") else data[:count]


class Comparison(abc.ABC):
    """A family sets `params = [cases, libraries]` and supplies the data and the models."""

    param_names = ["case", "library"]
    timeout = 600
    number, rounds, repeat, warmup_time = 1, 1, (3, 7, 10.0), 0

    @staticmethod
    @abc.abstractmethod
    def load(case):
        """The case's `Split`."""

    @abc.abstractmethod
    def make(self, case, library):
        """An unfitted model. Raise NotImplementedError if the library cannot do the case."""

    def quality(self, model, data):
        return model.score(data.X_test, data.y_test)

    def setup(self, case, library):
        # asv calls this before every timing. The first fit also compiles, so that no timed call does.
        self.model, self.data = self.make(case, library), _load_once(self.load, case)
        key = type(self), case, library
        if key not in _fitted:
            _fitted[key] = self.make(case, library).fit(self.data.X, self.data.y)
        self.fitted = _fitted[key]


_fitted = {}


@functools.lru_cache(1)
def _load_once(load, case):
    _fitted.clear()
    return load(case)


class Fit(Comparison):
    def time_fit(self, case, library):
        self.model.fit(self.data.X, self.data.y)

    def track_quality(self, case, library):
        return float(self.quality(self.fitted, self.data))

    track_quality.unit = "held-out score"


class Predict(Comparison):
    def setup(self, case, library):
        super().setup(case, library)
        self.row = first_rows(self.data.X_test, 1)
        self.fitted.predict(self.row)
        self.fitted.predict(first_rows(self.data.X_test, 2000))

    def time_batch(self, case, library):
        self.fitted.predict(self.data.X_test)

    def time_one_row(self, case, library):
        self.fitted.predict(self.row)

    time_one_row.number = 100
