from tests.upstream.harness import adopt

globals().update(adopt("sklearn.impute.tests.test_impute"))

SLOW = ["*"]
