"""Boosting beside `xgboost.dask` on one cluster: two worker processes of one thread, with the rows already on them."""

import atexit
import functools
import itertools

import dask.array as da
from distributed import Client, LocalCluster

import skmlx.dask

from . import scratch
from .boosting import DATA, make_booster, synthetic
from .common import Fit, left_out, peer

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


def _load(case):
    load, n_partitions = CASES[case]
    data = scratch.recall_data(load, "dask", case)
    return data._replace(X=_spread(data.X, n_partitions), y=_spread(data.y, n_partitions))


class OnCluster:
    def __init__(self, library, leaf_wise):
        self.library, self.local = library, make_booster(library, "Classifier", leaf_wise, softmax=False)

    def fit(self, X, y, n_rounds=100):
        model = self.local
        model.set_params(n_jobs=1, **{"max_iter" if hasattr(model, "max_iter") else "n_estimators": n_rounds})
        if self.library == "skmlx":
            self.fitted = skmlx.dask.fit(model, X, y)
        else:
            self.fitted = peer("xgboost.dask").DaskXGBClassifier(**model.get_params()).fit(X, y)

    def score(self, X, y):
        predict = functools.partial(skmlx.dask.predict, self.fitted) if self.library == "skmlx" else self.fitted.predict
        return (da.asarray(predict(da.from_array(X))) == y).mean()


class DistributedBoosting(Fit):
    params = [list(CASES), ["skmlx", "xgboost"]]
    skip_params = left_out(["2M x 28 in 40 partitions", "5M x 24"], params[1])
    load, shares_data = staticmethod(_load), False
    track_memory = None  # it would be the client's, not the workers'

    def setup(self, case, library):
        super().setup(case, library)
        self.repeat = 1

    def make(self, case, library):
        return OnCluster(library, leaf_wise=case.startswith("leaf-wise"))

    def warm_up(self, model, data):
        model.fit(data.X, data.y, n_rounds=2)
