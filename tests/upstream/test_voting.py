from tests.upstream.harness import adopt

globals().update(adopt("sklearn.ensemble.tests.test_voting"))

EXPECTED_FAILURES = {
    "test_sample_weight": "expects `KNeighborsClassifier` to refuse the weights that ours takes",
}
SLOW = ["*"]
