"""The stock search is the reference for every test of ours."""

import warnings

import numpy as np
from sklearn import model_selection
from sklearn.datasets import make_classification, make_regression

from skmlx.model_selection import GridSearchCV

X, y = make_classification(150, 8, n_informative=5, n_classes=3, random_state=0)
X_real, y_real = make_regression(120, 8, noise=20, random_state=0)


def assert_same_results(ours, stock, rtol=0.0):
    assert list(ours.cv_results_) == list(stock.cv_results_)
    for name, expected in stock.cv_results_.items():
        found = ours.cv_results_[name]
        assert type(found) is type(expected)
        assert np.shape(found) == np.shape(expected)
        if name.startswith("param"):
            assert str(found) == str(expected)
        elif not name.endswith("_time"):
            atol = rtol * np.nanmax(np.abs(stock.cv_results_[name.replace("std_", "mean_")]), initial=0)
            np.testing.assert_allclose(found, expected, rtol=0, atol=atol, err_msg=name)
    assert getattr(ours, "best_index_", None) == getattr(stock, "best_index_", None)


def compare(model, grid, X=X, y=y, *, params=None, rtol=0.0, **options):
    """Run both searches, check that they agree, also on the kinds of warning, and return ours."""
    searches, kinds = [], []
    for kind in (GridSearchCV, model_selection.GridSearchCV):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            searches.append(kind(model, grid, **{"cv": 2, "refit": False} | options).fit(X, y, **params or {}))
        kinds.append({warning.category for warning in caught})
    assert_same_results(*searches, rtol)
    assert kinds[0] == kinds[1]
    return searches[0]


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)

    def counted(*args, **kwargs):
        calls.append(args)
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, counted)
    return calls
