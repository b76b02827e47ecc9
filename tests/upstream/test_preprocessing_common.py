from tests.upstream.harness import adopt

globals().update(adopt("sklearn.preprocessing.tests.test_common"))

EXPECTED_FAILURES = {
    "test_missing_value_handling[*-minmax_scale-*]": "passes our `n_jobs` to scikit-learn's function",
    "test_missing_value_handling[*-scale-*]": "passes our `n_jobs` to scikit-learn's function",
}
SLOW = ["*"]
