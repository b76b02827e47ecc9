"""What the tests of several families share."""

import io
import os
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import joblib
import pandas as pd
import pytest
import skops.io

ROOT = Path(__file__).parents[1]


def data_file(name):
    if not (folder := os.environ.get("SKMLX_DATA_DIR")):
        pytest.skip("SKMLX_DATA_DIR does not point at the real data sets")
    return Path(folder) / name


def real_table(name):
    table = pd.read_parquet(data_file(f"{name}.parquet"))
    return table.drop(columns="target"), table["target"]


def saved_copies(model, folder):
    """The model after a trip through each way of saving it. Its pickle must name nothing private of ours."""
    pickled = pickle.dumps(model)
    texts = [argument for _, argument, _ in pickletools.genops(pickled) if isinstance(argument, str)]
    assert not [text for text in texts if text.startswith("numba") or (text.startswith("skmlx.") and "._" in text)]
    joblib.dump(model, folder / "model.joblib")
    archive = skops.io.dumps(model)
    return [
        pickle.loads(pickled),
        joblib.load(folder / "model.joblib", mmap_mode="r"),
        skops.io.load(io.BytesIO(archive), trusted=skops.io.get_untrusted_types(data=archive)),
    ]


def run_python(*arguments, **environment):
    """Run a fresh interpreter that can import skmlx and the tests, and return what it printed."""
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | {name: str(value) for name, value in environment.items()}
    done = subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
