from tests.upstream.harness import adopt

globals().update(adopt("sklearn.feature_selection.tests.test_from_model"))

SLOW = ["*"]
