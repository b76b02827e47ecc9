"""What every family's benchmarks share. Each has two parameters, the case and the library, so peers run beside us."""

import abc
import functools
import importlib
import os
import time
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from sklearn.model_selection import train_test_split

from . import scratch
from .headline import is_headline
from .memory import MemoryWatch, memory_rise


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


def settle():
    """Wait for BLAS and OpenMP threads to stop spinning."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.004)
        if time.process_time() - before < 0.001:
            return


def tracked(unit):
    def label(method):
        method.unit = unit
        return method

    return label


def left_out(cases, libraries):
    """For asv's `skip_params`: what costs more time than it tells. compare.py still runs it."""
    return [(case, library) for case in cases for library in libraries]


def needs(setup, teardown=None):
    """Name the methods that asv is to call around this benchmark alone. It gives such hooks no instance."""

    def hook(name):
        return lambda case, library: getattr(Comparison.running, name)()

    def attach(method):
        method.setup, method.teardown = hook(setup), teardown and hook(teardown)
        return method

    return attach


class Benchmark:
    param_names = ["case", "library"]
    timeout = 150
    number, rounds, min_run_count, warmup_time = 1, 1, 1, 0

    def setup_cache(self):
        """Gives all of a run's processes one working directory."""
        scratch.FOLDER.mkdir()

    def setup(self, case, library):
        """asv calls this before every timing. A slow peer is timed once; our first call might compile a kernel."""
        self.family = type(self).__module__.rpartition(".")[2]
        if is_headline(f"{self.family}.{type(self).__name__}", case, library):
            self.repeat = 3, 15, 1.0  # the fewest calls, the most, and the seconds to stop after
        else:
            self.repeat = 3 if library == "skmlx" else 1, 9, 0.2


class Comparison(Benchmark, abc.ABC):
    """A family sets `params = [cases, libraries]` and supplies the data and the models. An instance serves one pair."""

    running = model = None
    shares_data = True  # whether reading it from a file is quicker than making it
    shared_models = ()  # the cases whose fitted models are saved for `Predict`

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
        Comparison.running = self
        super().setup(case, library)
        self.case, self.library = case, library
        self.key = self.family, case, library

    @functools.cached_property
    def data(self):
        load = functools.partial(_load_once, self.load, self.case)
        name = self.case.rpartition("/")[2]  # of "model/data"
        return scratch.recall_data(load, self.family, self.load.__qualname__, name) if self.shares_data else load()

    def new_model(self):
        if self.model is None:
            self.warm_up(self.make(self.case, self.library), self.data)
            settle()
        self.model = self.make(self.case, self.library)


@functools.lru_cache(1)
def _load_once(load, case):
    return load(case)


class Fit(Comparison):
    """The first timed fit also gives the memory and the quality, which later processes only read."""

    findings = watch = None

    def train(self):
        self.model.fit(self.data.X, self.data.y)

    def start_watching(self):
        self.new_model()
        if not self.findings:
            self.watch = MemoryWatch()

    def stop_watching(self):
        watch, self.watch = self.watch, None
        if watch and (rise := watch.stop()) is not None:
            self.findings = scratch.keep(self._findings(rise), "findings", type(self).__name__, *self.key)
            if self.case in self.shared_models:
                scratch.keep(self.model, "model", *self.key)
            settle()

    def _findings(self, rise):
        return {"memory": rise, "quality": float(self.quality(self.model, self.data))}

    def recall_findings(self):
        def find():
            self.new_model()
            return self._findings(memory_rise(self.train))

        self.findings = self.findings or scratch.recall(find, "findings", type(self).__name__, *self.key)

    @needs("start_watching", "stop_watching")
    def time_fit(self, case, library):
        self.train()

    @needs("recall_findings")
    @tracked("bytes")
    def track_memory(self, case, library):
        return self.findings["memory"]

    @needs("recall_findings")
    @tracked("quality")
    def track_quality(self, case, library):
        return self.findings["quality"]


class Predict(Comparison):
    method, fitted = "predict", None

    def recall_model(self):
        if self.fitted is not None:
            return

        def fit():
            return self.make(self.case, self.library).fit(self.data.X, self.data.y)

        self.fitted = scratch.recall(fit, "model", *self.key) if self.case in self.shared_models else fit()
        self.use, self.row = getattr(self.fitted, self.method), first_rows(self.data.X_test, 1)
        self.use(self.row)
        self.use(first_rows(self.data.X_test, 64))
        settle()

    @needs("recall_model")
    def time_batch(self, case, library):
        self.use(self.data.X_test)

    @needs("recall_model")
    def time_one_row(self, case, library):
        self.use(self.row)

    time_one_row.number = 20
