from tests.upstream.harness import adopt

globals().update(adopt("sklearn.model_selection.tests.test_search"))

EXPECTED_FAILURES = {
    "test_search_cv_sample_weight_equivalence[estimator0]": "wants two logistic fits closer than `tol` makes them",
}
SLOW = ["test_search_with_2d_array", "test_grid_search_groups"]
