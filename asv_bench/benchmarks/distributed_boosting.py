"""Boosting beside `xgboost.dask` on one cluster: two worker processes of one thread, with the rows already on them."""

import atexit
import functools
import itertools

import dask.array as da
from distributed import Client, LocalCluster

import skmlx.dask

from .boosting import DATA, make_booster, synthetic
from .common import Benchmark, peer, tracked

CASES = {  # the data, and the number of partitions
    "2M x 28": (lambda: synthetic(2_000_000, 28, n_test=100_000), 8),
    "leaf-wise 2M x 28": (lambda: synthetic(2_000_000, 28, n_test=100_000), 8),
    "2M x 28 in 40 partitions": (lambda: synthetic(2_000_000, 28, n_test=100_000), 40),
    "5M x 24": (lambda: synthetic(5_000_000, 24, n_test=100_000), 10),
    "500k x 28": (DATA["500k x 28"], 2),
}


@functools.cache
def _client():
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    client = Client(cluster)
    atexit.register(client.shutdown)
    return client


def _spread(table, n_partitions):
    size, workers = -(-len(table) // n_partitions), itertools.cycle(sorted(_client().nthreads()))
    parts = (table[start : start + size] for start in range(0, len(table), size))
    return da.concatenate(
        [
            da.from_delayed(_client().scatter([part], [next(workers)], hash=False)[0], part.shape, part.dtype)
            for part in parts
        ]
    )


@functools.lru_cache(1)
def _load(case):
    load, n_partitions = CASES[case]
    data = load()
    return data._replace(X=_spread(data.X, n_partitions), y=_spread(data.y, n_partitions))


class DistributedBoosting(Benchmark):
    params = [list(CASES), ["skmlx", "xgboost"]]
    repeat = (1, 3, 10.0)

    def fit(self, case, library, n_rounds=100):
        model = make_booster(library, "Classifier", leaf_wise=case.startswith("leaf-wise"), softmax=False)
        model.set_params(n_jobs=1, **{"max_iter" if hasattr(model, "max_iter") else "n_estimators": n_rounds})
        if library == "skmlx":
            return skmlx.dask.fit(model, self.data.X, self.data.y)
        return peer("xgboost.dask").DaskXGBClassifier(**model.get_params()).fit(self.data.X, self.data.y)

    def setup(self, case, library):
        self.data = _load(case)
        self.fit(case, library, n_rounds=1)

    def time_fit(self, case, library):
        self.fit(case, library)

    @tracked("quality")
    def track_quality(self, case, library):
        X, y = da.from_array(self.data.X_test), self.data.y_test
        model = self.fit(case, library)
        return float((da.asarray(skmlx.dask.predict(model, X) if library == "skmlx" else model.predict(X)) == y).mean())
