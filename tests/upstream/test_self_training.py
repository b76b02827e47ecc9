from tests.upstream.harness import adopt

globals().update(adopt("sklearn.semi_supervised.tests.test_self_training"))

SLOW = ["*"]
