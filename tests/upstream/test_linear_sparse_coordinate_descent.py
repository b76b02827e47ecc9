from tests.upstream.harness import adopt

globals().update(adopt("sklearn.linear_model.tests.test_sparse_coordinate_descent"))

EXPECTED_FAILURES = {
    "test_sparse_enet_coordinate_descent": "gives the same warning in other words",
}
