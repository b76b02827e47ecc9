"""Boosting on a CUDA card beside XGBoost's: 100 trees on 28 float32 features. Skipped without a card."""

import importlib

import numpy as np

from skmlx._runtime.devices import gpu_problem

from . import scratch
from .common import Fit, Predict, Split, needs

# case: rows, whether they start on the card, and the shape of the trees
CASES = {
    "10M from NumPy": (10**7, False, dict(max_depth=6)),
    "10M on device": (10**7, True, dict(max_depth=6)),
    "10M depth 10": (10**7, True, dict(max_depth=10)),
    "1M from NumPy": (10**6, False, dict(max_depth=6)),
    "1M on device": (10**6, True, dict(max_depth=6)),
    "1M leaf-wise": (10**6, True, dict(grow_policy="lossguide", max_leaves=31, max_depth=0)),
    "100k on device": (10**5, True, dict(max_depth=6)),
}


def finished(result):
    importlib.import_module("cupy").cuda.Device().synchronize()
    return result


class _GpuBoosting:
    shares_data = False

    def setup(self, case, library):
        super().setup(case, library)
        if problem := scratch.recall(gpu_problem, "gpu problem"):
            raise NotImplementedError(problem)

    @staticmethod
    def load(case):
        cupy, (n_rows, on_device, _) = importlib.import_module("cupy"), CASES[case]
        random, parts = cupy.random.default_rng(0), []
        for _ in range(2):
            X = random.standard_normal((n_rows, 28), np.float32)
            signal = (
                (X[:, :10] * X[:, 10:20]).sum(axis=1) / 3 + cupy.sin(2 * X[:, 20:26]).sum(axis=1) + abs(X[:, 0]) - 1
            )
            parts += [X, (signal + random.standard_normal(n_rows) > 0).astype(np.float32)]
        X, y, X_test, y_test = parts
        return Split(X if on_device else X.get(), X_test, y if on_device else y.get(), y_test)

    def make(self, case, library):
        module = importlib.import_module("skmlx.ensemble" if library == "skmlx" else library)
        if library == "xgboost" and not module.build_info()["USE_CUDA"]:
            raise NotImplementedError("This is xgboost-cpu.")
        return module.XGBClassifier(device="cuda", **CASES[case][2])


class GpuBoostingFit(_GpuBoosting, Fit):
    params = [list(CASES), ["skmlx", "xgboost"]]

    def quality(self, model, data):
        cupy = importlib.import_module("cupy")
        return ((cupy.asarray(model.predict(data.X_test, output_margin=True)) > 0) == data.y_test).mean()


class GpuBoostingPredict(_GpuBoosting, Predict):
    params = [["10M on device", "10M depth 10"], ["skmlx", "xgboost"]]

    @needs("recall_model")
    def time_batch(self, case, library):
        """XGBoost's own fastest way, which leaves the result on the card."""
        model = self.fitted
        predict = model.predict_proba if library == "skmlx" else model.get_booster().inplace_predict
        finished(predict(self.data.X_test))
