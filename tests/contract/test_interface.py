"""Every estimator is a scikit-learn estimator, and lasts."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from skmlx.svm import SVR
from tests.contract.probes import answers, assert_same, examples
from tests.contract.registry import CASES, WITHIN_TOL, each_case
from tests.test_saved_models import public_estimators

WEIGHT_CHECKS = ("check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data")


def test_every_public_estimator_is_registered():
    assert {type(case.prototype).__name__ for case in CASES} == set(public_estimators())
    assert len({str(case) for case in CASES}) == len(CASES)


def assert_passes_checks(model, weights_differ_because):
    excused = dict.fromkeys(WEIGHT_CHECKS, weights_differ_because) if weights_differ_because else None
    results = check_estimator(model, expected_failed_checks=excused, on_skip=None, on_fail=None)
    assert not {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}


@each_case(text=None)
def test_estimator_checks(case):
    assert_passes_checks(clone(case.prototype), case.excuses.get("repeats"))


def test_estimator_checks_on_a_precomputed_kernel():
    assert_passes_checks(SVR(kernel="precomputed"), WITHIN_TOL["repeats"])


@each_case(text=None)
def test_a_pickle_answers_the_same(case):
    X, y = examples(case)
    model = case.make().fit(X, y)
    expected = answers(model, X)
    assert_same(answers(pickle.loads(pickle.dumps(model)), X), expected)


@each_case(text=None)
def test_a_refit_forgets_the_last_fit(case):
    X, y = examples(case)
    model = case.make().fit(*(other := examples(case, 40, 6, seed=1)))
    answers(model, other[0])
    assert_same(answers(model.fit(X, y), X), answers(case.make().fit(X, y), X))


@each_case()
@pytest.mark.parametrize("fault", ["X", "y"])
def test_a_refused_fit_keeps_the_model(case, fault):
    X, y = examples(case)
    expected = answers(model := case.make().fit(X, y), X)
    wider, other = examples(case, 40, 6, seed=1)
    with pytest.raises(ValueError, match=r"0 sample|n_samples=0|inconsistent|infinity|empty"):
        if fault == "y" and case.tags.target_tags.required:
            model.fit(wider, other[1:])
        elif fault == "y" and case.takes_weights:
            model.fit(wider, other, sample_weight=np.full(40, np.inf))
        else:
            model.fit(wider[:0], other[:0])
    assert_same(answers(model, X), expected)


@each_case(text=None)
def test_narrow_numpy_numbers_are_plain_parameters(case):
    X, y = examples(case, 300)
    plain = case.make(leaf_size=200, n_iter_no_change=127, batch_size=100)

    def narrowed(value):
        if type(value) is tuple:
            return tuple(map(narrowed, value))
        if type(value) is float and abs(value) < 1e4 and float(np.float16(value)) == value:
            return np.float16(value)
        return np.min_scalar_type(value).type(value) if type(value) is int else value

    narrow = clone(plain).set_params(**{name: narrowed(value) for name, value in plain.get_params().items()})
    assert repr(clone(narrow)) == repr(plain)
    assert_same(answers(narrow.fit(X, y), X), answers(plain.fit(X, y), X))
