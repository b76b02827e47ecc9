from tests.upstream.harness import adopt

globals().update(adopt("sklearn.decomposition.tests.test_truncated_svd"))
