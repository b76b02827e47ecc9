"""Saving and loading XGBoost's files. Both libraries work on the same trees, which XGBoost grew."""

import importlib
import tempfile
from pathlib import Path

from sklearn.datasets import make_friedman1

from . import scratch
from .common import Benchmark, peer

SHAPES = {"100 x 6": (100, 6), "1000 x 3": (1000, 3), "100 x 12": (100, 12)}  # trees, and their depth


def grown(shape):
    n_trees, depth = SHAPES[shape]
    model = peer("xgboost").XGBRegressor(n_estimators=n_trees, max_depth=depth, learning_rate=0.05, max_bin=64)
    return model.fit(*make_friedman1(5000, noise=1, random_state=0))


class ModelFiles(Benchmark):
    params = [[f"{shape} {form}" for form in ("json", "ubj") for shape in SHAPES], ["skmlx", "xgboost"]]

    def setup(self, case, library):
        super().setup(case, library)
        if hasattr(self, "model"):
            return
        shape, _, form = case.rpartition(" ")
        self.folder = tempfile.TemporaryDirectory()
        self.source, self.target = (Path(self.folder.name) / f"{name}.{form}" for name in ("source", "target"))
        scratch.recall(lambda: grown(shape), "grown", shape).save_model(self.source)
        self.kind = importlib.import_module(library if library == "xgboost" else "skmlx.ensemble").XGBRegressor
        self.model = self.kind()
        self.model.load_model(self.source)

    def time_load(self, case, library):
        self.kind().load_model(self.source)

    def time_save(self, case, library):
        self.model.save_model(self.target)
