from tests.upstream.harness import adopt

globals().update(adopt("sklearn.neighbors.tests.test_kde"))

EXPECTED_FAILURES = dict.fromkeys(
    ["test_bandwidth[s*]", "test_kernel_density[s*]"], "expects bandwidth rules that ignore the spread of the data"
)
