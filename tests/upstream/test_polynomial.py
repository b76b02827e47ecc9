from tests.upstream.harness import adopt

globals().update(adopt("sklearn.preprocessing.tests.test_polynomial"))

EXPECTED_FAILURES = {
    "test_num_combinations": "calls the private `_combinations`",
    "test_csr_polynomial_expansion_index_overflow*": "calls the private `_num_combinations`",
    "test_csr_polynomial_expansion_too_large_to_index": "its 2**62 columns are refused earlier, by the limit on input",
}
UNRELATED = ["test_spline_*", "test_*array_api*", "test_sizeof_LARGEST_INT_t"]
