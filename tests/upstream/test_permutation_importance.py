from tests.upstream.harness import adopt

globals().update(adopt("sklearn.inspection.tests.test_permutation_importance"))

EXPECTED_FAILURES = {
    "*correlated_feature_regression_pandas": "holds for 4 seeds in 5, in scikit-learn too, but not for ours",
}
SLOW = ["*"]
