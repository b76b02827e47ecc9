"""A damaged file either gives a model that works, or a clear error."""

import copy
import json

import numpy as np
import pytest
import xgboost

from skmlx.ensemble import XGBClassifier
from tests.ensemble.test_xgb_files import make_table
from tests.support import run_python

NUMBERS = [-1, 0, 1, 2, 3, 7, 33, -2, 0.5, 2**24, 2**31 - 1, 2**31, 2**63, -(2**63), 10**400, 1e39, np.nan, np.inf]
ODDITIES = [None, True, "", "x", "[]", [], [[]], [[1], [2]], ["a"], {}, {"a": 1}, *NUMBERS, *map(str, NUMBERS)]


@pytest.fixture(scope="module")
def sound():
    table, y = make_table()
    table, y = table[:99], np.digitize(y[:99], [-1, 1])
    options = dict(n_estimators=2, max_depth=2, enable_categorical=True, early_stopping_rounds=1, n_jobs=1)
    return table[:9], xgboost.XGBClassifier(**options).fit(table, y, eval_set=[(table, y)], verbose=0).get_booster()


def opens(data, table):
    model = XGBClassifier()
    try:
        model.load_model(data)
    except (ValueError, TypeError) as error:
        assert "XGB" in str(error)
        return False
    rows = np.zeros((9, min(model.n_features_in_, 99)))
    model._predictor().apply(rows)  # which checks every pointer
    assert np.isfinite(model.feature_importances_).all()
    try:
        assert np.isfinite(model.predict_proba(table)).all()
    except ValueError as error:  # the table may no longer suit it
        assert any(word in str(error) for word in ("feature", "olumn"))
    return True


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_damaged_fields(sound, rng):
    table, document = sound[0], json.loads(sound[1].save_raw("json"))
    spots, outcomes = list(places(document)), []
    for _ in range(800):
        owner, key = spots[rng.integers(len(spots))]
        before = copy.copy(owner)
        if rng.random() < 0.1:
            del owner[key]
        else:
            choices = NUMBERS if isinstance(owner[key], int | float) and rng.random() < 0.8 else ODDITIES
            owner[key] = choices[rng.integers(len(choices))]
        outcomes.append(opens(json.dumps(document).encode(), table))
        owner.clear()
        (owner.update if isinstance(owner, dict) else owner.extend)(before)
    assert 0.1 < np.mean(outcomes) < 0.9


@pytest.mark.parametrize("form", ["json", "ubj"])
def test_damaged_bytes(sound, form, rng):
    data, outcomes = np.frombuffer(sound[1].save_raw(form), np.uint8), []
    for _ in range(300):
        damaged, at = data.copy(), rng.integers(len(data), size=rng.integers(1, 3))
        damaged[at] = rng.choice([rng.choice(data), rng.integers(256)])
        outcomes.append(opens(damaged.tobytes(), sound[0]))
        assert not opens(data[: at[0]].tobytes(), sound[0])
    assert 0 < np.mean(outcomes) < 1


@pytest.mark.parametrize(
    ("field", "place", "value", "words"),
    [
        ("left_children", 1, 1, "do not form trees"),
        ("left_children", 1, 0, "do not form trees"),
        ("right_children", 0, 99, "do not form trees"),
        ("split_indices", 0, 3, "beyond the model's 3"),
        ("split_indices", 0, 0.5, "whole numbers"),
        ("split_conditions", -1, np.nan, "not finite"),
    ],
)
def test_the_cause_is_named(sound, field, place, value, words):
    document = json.loads(sound[1].save_raw("json"))
    document["learner"]["gradient_booster"]["model"]["trees"][0][field][place] = value
    with pytest.raises(ValueError, match=words):
        XGBClassifier().load_model(json.dumps(document).encode())


@pytest.mark.parametrize("data", [b"", b"binf\0\0", b"[]", b"[" * 10**5, b"{L" + bytes(8) + b"[" * 10**5], ids=range(5))
def test_other_files(data):
    with pytest.raises(ValueError, match="not an XGBoost model"):
        XGBClassifier().load_model(data)


@pytest.mark.slow
def test_no_kernel_reads_out_of_bounds():
    assert " passed" in run_python("-m", "pytest", "-q", __file__, "-k", "damaged_f or damaged_b", NUMBA_BOUNDSCHECK=1)
