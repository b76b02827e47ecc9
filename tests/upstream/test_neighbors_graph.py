from tests.upstream.harness import adopt

globals().update(adopt("sklearn.neighbors.tests.test_graph"))
