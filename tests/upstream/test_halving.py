from tests.upstream.harness import adopt

globals().update(adopt("sklearn.model_selection.tests.test_successive_halving"))

SLOW = ["*"]
