from tests.upstream.harness import adopt

globals().update(adopt("sklearn.frozen.tests.test_frozen"))
