"""What one of asv's processes leaves for the next: data, fitted models and measurements.

The folder lies in the working directory, which asv makes for one run of one commit. Without it, nothing is kept.
"""

from pathlib import Path
from urllib.parse import quote

import joblib

FOLDER = Path("asv-scratch")


def path(*key):
    return FOLDER / quote(" ".join(map(str, key)), safe="")


def keep(value, *key):
    if FOLDER.is_dir():
        joblib.dump(value, path(*key))
    return value


def recall(make, *key):
    return joblib.load(path(*key)) if path(*key).exists() else keep(make(), *key)


def recall_data(make, family, *key):
    """Keeps one family's data at a time. Its maker reads it back too, so that all get the same memory layout."""
    if not FOLDER.is_dir():
        return make()
    if not (file := path("data", family, *key)).exists():
        for stale in {*FOLDER.glob("data*")} - {*FOLDER.glob(path("data", family).name + "*")}:
            stale.unlink()
        joblib.dump(make(), file)
    return joblib.load(file)
