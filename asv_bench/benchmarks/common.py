"""What every family's benchmarks share. Each has two parameters, the case and the library, so peers run beside us."""

import abc
import ctypes
import functools
import gc
import importlib
import os
import re
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from numba.core import event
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


def peer(name):
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise NotImplementedError(f"{name} is not installed") from error


def first_rows(data, count):
    return data.iloc[:count] if hasattr(data, "iloc") else None if data is None else data[:count]


def _peak_resident_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def memory_rise(call):
    """How many bytes the resident set gains at its peak. asv's `peakmem` would be that of imports and making data."""
    if sys.platform != "linux":
        return float("nan")
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _peak_resident_bytes()
    with event.install_recorder("numba:run_pass") as compilation:
        call()
    return memory_rise(call) if compilation.buffer else _peak_resident_bytes() - before


def tracked(unit):
    def label(method):
        method.unit = unit
        return method

    return label


class Benchmark:
    param_names = ["case", "library"]
    timeout = 600
    number, rounds, repeat, warmup_time = 1, 1, (3, 15, 2.0), 0


class Comparison(Benchmark, abc.ABC):
    """A family sets `params = [cases, libraries]` and supplies the data and the models."""

    @staticmethod
    @abc.abstractmethod
    def load(case):
        """The case's `Split`."""

    @abc.abstractmethod
    def make(self, case, library):
        """An unfitted model. Raise NotImplementedError if the library cannot do the case."""

    def quality(self, model, data):
        return model.score(data.X_test, data.y_test)

    def warm_up(self, model, data):
        """Load the library's code by a fit to a tenth of the rows, which leaves little memory for the next to reuse."""
        count = max(150, (len(data.X) if isinstance(data.X, list) else data.X.shape[0]) // 10)
        model.fit(first_rows(data.X, count), first_rows(data.y, count))

    def setup(self, case, library):
        # asv calls this before every timing.
        self.model, self.data = self.make(case, library), _load_once(self.load, case)
        self.case, self._key = case, (type(self), case, library)
        if self._key not in _fitted:
            self.warm_up(self.make(case, library), self.data)
            _fitted[self._key] = None
            time.sleep(0.15)  # the BLAS threads that made the data are still spinning

    def fitted(self):
        if _fitted[self._key] is None:
            _fitted[self._key] = self.make(*self._key[1:]).fit(self.data.X, self.data.y)
        return _fitted[self._key]


_fitted = {}


@functools.lru_cache(1)
def _load_once(load, case):
    _fitted.clear()
    return load(case)


class Fit(Comparison):
    def time_fit(self, case, library):
        self.model.fit(self.data.X, self.data.y)

    @tracked("bytes")
    def track_memory(self, case, library):
        return memory_rise(lambda: self.time_fit(case, library))

    @tracked("quality")
    def track_quality(self, case, library):
        return float(self.quality(self.fitted(), self.data))


class Predict(Comparison):
    method = "predict"

    def setup(self, case, library):
        super().setup(case, library)
        self.use, self.row = getattr(self.fitted(), self.method), first_rows(self.data.X_test, 1)
        self.use(self.row)
        self.use(first_rows(self.data.X_test, 64))

    def time_batch(self, case, library):
        self.use(self.data.X_test)

    def time_one_row(self, case, library):
        self.use(self.row)

    time_one_row.number = 100
