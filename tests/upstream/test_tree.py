from tests.upstream.harness import adopt

globals().update(adopt("sklearn.tree.tests.test_tree"))

EXPECTED_FAILURES = {
    "test_error": "its Poisson case has three targets for one row, and we report the lengths first",
    "test_almost_constant_feature": "values closer than 1e-7 are distinct here, so they can be split",
    "test_big_input": "float64 is not narrowed to float32, so large values do not overflow",
    "test_huge_allocations": "room for nodes grows with the tree, so a huge max_leaf_nodes is harmless",
    "test_random_splitter_missing_values_uses_non_missing_min_max[single-non-missing]": (
        "a split of missing values from all others has an infinite threshold under both splitters"
    ),
}
UNRELATED = (
    "test_realloc",
    "test_check_n_classes",
    "test_check_value_ndarray",
    "test_check_node_ndarray",
    "test_splitter_serializable",
    "test_absolute_errors_precomputation_function",
)
