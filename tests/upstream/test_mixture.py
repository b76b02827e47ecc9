from tests.upstream.harness import adopt

globals().update(adopt("sklearn.mixture.tests.test_mixture"))
