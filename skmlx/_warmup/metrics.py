import numpy as np

from skmlx.metrics import entropy, f1_score, kendall
from skmlx.stats import compare_models


def exercise() -> None:
    names = np.array(["no", "yes"])
    f1_score(names, names, average="macro")
    y = np.arange(20) % 2
    kendall(y, y)
    entropy(y)
    for metric in ("accuracy", "roc_auc"):
        compare_models(y, {"right": y, "wrong": 1 - y}, metric=metric, n_resamples=9)
