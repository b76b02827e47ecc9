from tests.upstream.harness import adopt

globals().update(adopt("sklearn.tree.tests.test_monotonic_tree"))
