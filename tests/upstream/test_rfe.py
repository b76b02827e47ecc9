from tests.upstream.harness import adopt

globals().update(adopt("sklearn.feature_selection.tests.test_rfe"))

SLOW = ["*"]
