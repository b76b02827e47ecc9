from tests.upstream.harness import adopt

globals().update(adopt("sklearn.ensemble.tests.test_common"))
