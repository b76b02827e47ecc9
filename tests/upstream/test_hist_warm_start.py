from tests.upstream.harness import adopt

globals().update(adopt("sklearn.ensemble._hist_gradient_boosting.tests.test_warm_start"))

_PREDICTORS = "reads the nodes in `_predictors`; our trees are in one store"
EXPECTED_FAILURES = {
    "test_warm_start_yields_identical_results": _PREDICTORS,
    "test_warm_start_max_depth": _PREDICTORS,
    "test_warm_start_equal_n_estimators": _PREDICTORS,
    "test_warm_start_clear": _PREDICTORS,
    "test_random_seeds_warm_start": "reads the private `_random_seed`",
}
